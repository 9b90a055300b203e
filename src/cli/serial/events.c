#include "events.h"

#include "cli/advice.h"
#include "encoding.h"
#include "lib/pipeline/stage.h"

static bool is_certain;

/* Only the board knows its tracepoints. */
static const char *words(const struct psample_diagnostic *diagnostic)
{
	is_certain = diagnostic->code != PSAMPLE_DIAG_NO_TRACEFS &&
		     (diagnostic->code != PSAMPLE_DIAG_UNKNOWN_EVENT ||
		      !strchr(diagnostic->name, ':'));
	return advise(diagnostic, 0);
}

static void refuse(void *context, int error, const char *message)
{
	(void)context;
	if (error && is_certain)
		die(STATUS_USAGE, "%s", message);
}

static void check_together(const char *list)
{
	const struct psample_config config = { .event = list };
	struct psample_setup setup = { .log = { .words = words,
						.print = refuse } };

	psample_set_up(&setup, &config);
	psample_array_free(&setup.memory, &setup.targets);
}

void check_events(const char *list, bool together)
{
	char *copy = new_text("%s", list), *rest = copy;

	while (rest)
		check_together(strsep(&rest, together ? "" : ","));
	free(copy);
}
