/* psample list: the events, each tried on this machine. */
#include <unistd.h>

#include "cli.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "measure/run.h"

static bool is_available(const char *name)
{
	struct psample_config config = { .event = name, .count_only = 1 };
	struct psample *ps;
	int error = open_handle(&ps, &config, &(struct run){ .facts = 0 });

	psample_close(ps);
	return !error;
}

static void list_built_in(const char *wanted)
{
	static const char *const kinds[] = { "hardware", "software", "",
					     "cache" };
	struct psample_event event;
	unsigned lacking = 0;

	for (unsigned i = 0; psample_event_at(i, &event); i++) {
		const char *kind = kinds[event.type];
		bool available;

		if (!strstr(event.name, wanted) && strcmp(kind, wanted))
			continue;
		available = is_available(event.name);
		/* No PMU has every cache event, and there are dozens. */
		if (available || *wanted ||
		    event.type != PSAMPLE_PERF_TYPE_HW_CACHE)
			write_text(STDOUT_FILENO, "%-28s %s%s\n", event.name,
				   kind,
				   available ? "" : ", not available here");
		else
			lacking++;
	}
	if (lacking)
		say("%u cache events are not available here; 'psample list cache' names them",
		    lacking);
}

static void list_tracepoints(const char *wanted)
{
	struct psample_lines lines;
	const char *name;
	char path[64];

	psample_format(path, sizeof(path), "%s/../available_events",
		       psample_tracepoints());
	if (psample_lines_open(&lines, psample_open_file(path, NULL))) {
		if (!*wanted || !strcmp(wanted, "tracepoint"))
			say("tracepoints cannot be read; as root, mount -t tracefs none /sys/kernel/tracing");
		return;
	}
	while ((name = psample_next_line(&lines)))
		if (strstr(name, wanted) || !strcmp(wanted, "tracepoint"))
			write_text(STDOUT_FILENO, "%-28s tracepoint\n", name);
	psample_lines_close(&lines);
}

static int list(char **arguments)
{
	struct parser parser = { .command = &list_command, .rest = arguments };
	const char *wanted;

	next_flag(&parser);
	wanted = *parser.rest ? *parser.rest : "";
	if (*parser.rest && parser.rest[1])
		die(STATUS_USAGE, "list takes one kind, or one part of a name");
	if (!strcmp(wanted, "sw") || !strcmp(wanted, "hw"))
		wanted = *wanted == 's' ? "software" : "hardware";
	list_built_in(wanted);
	if (!*wanted)
		write_text(STDOUT_FILENO,
			   "%-28s raw, as the CPU's manual numbers it\n",
			   "rHEX");
	list_tracepoints(wanted);
	return 0;
}

const struct command list_command = {
	.usage = "[software | hardware | cache | tracepoint | PART OF A NAME]",
	.run = list,
};
