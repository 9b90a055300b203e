/* What record tells as it goes, and at its end. */
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/format.h"
#include "record.h"

/* Only where it is wanted, and cannot stall the rings behind a Ctrl-S. */
static void write_progress(const char *text, size_t size)
{
	struct pollfd ready = { STDERR_FILENO, POLLOUT, 0 };

	if (tcgetpgrp(STDERR_FILENO) == getpgrp() && poll(&ready, 1, 0) > 0 &&
	    write(STDERR_FILENO, text, size) < 0)
		return;
}

/* The cursor goes back, so that COMMAND's output takes the line over. */
void show_progress(struct recording *recording)
{
	struct psample_counts counts;
	char line[80];

	psample_get_counts(recording->ps, &counts);
	write_progress(
		line,
		psample_format(line, sizeof(line),
			       "\r[%llu s, %llu samples, %llu lost]\033[K\r",
			       (unsigned long long)(now_ms() -
						    recording->run.began_ms) /
				       1000,
			       (unsigned long long)counts.samples,
			       (unsigned long long)counts.lost));
}

void clear_progress(const struct recording *recording)
{
	if (recording->shows_progress)
		write_progress("\r\033[K", 4);
}

void end_sink(struct recording *recording)
{
	struct sink *sink = &recording->sink;

	if (!recording->has_sink)
		return;
	if (recording->last_syncer)
		waitpid(recording->last_syncer, NULL, 0);
	recording->last_syncer = close_sink(sink);
	recording->has_sink = false;
	if (sink->error)
		say("cannot write to %s: %s; its first %llu bytes can still be reported",
		    sink->file.path, strerror(sink->error),
		    (unsigned long long)sink->bytes);
}

void print_closing_line(const struct recording *recording)
{
	const struct psample_config *config = &recording->run.config;
	struct psample_counts counts;
	char more[96] = "";
	uint64_t stacks;
	size_t length = 0;

	psample_get_counts(recording->ps, &counts);
	stacks = counts.whole_stacks + counts.incomplete_stacks;
	if (config->off_cpu)
		length = psample_format(more, sizeof(more), ", %llu waiting",
					(unsigned long long)counts.waiting);
	if (stacks) {
		unsigned whole =
			(unsigned)(counts.whole_stacks * 1000 / stacks);

		psample_format(more + length, sizeof(more) - length,
			       ", %u.%u%% whole stacks", whole / 10,
			       whole % 10);
	}
	say("%llu samples, %llu lost, %llu throttled%s, %s%llu bytes to %s",
	    (unsigned long long)counts.samples, (unsigned long long)counts.lost,
	    (unsigned long long)counts.throttled, more,
	    config->last_ms ? "the last of them in " : "",
	    (unsigned long long)recording->sink.bytes,
	    recording->sink.file.path);
}
