#include "progress.h"

#include <stdio.h>

#include "cli/cli.h"
#include "lib/base/format.h"
#include "lib/base/system.h"

static int shown; /* the line's length */

void progress_show(const char *job, unsigned done, unsigned total)
{
	/* From the first job on, since many short ones are a long wait too. */
	static uint64_t due;
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	unsigned columns, rows;
	char text[200];

	if (!due)
		due = now + PSAMPLE_SECOND;
	if (now < due)
		return;
	due = now + PSAMPLE_SECOND / 5;
	if (!isatty(STDERR_FILENO))
		return;
	terminal_size(STDERR_FILENO, &columns, &rows);
	psample_format(text, PSAMPLE_MIN(sizeof(text), (size_t)columns),
		       total ? "psample: %s: %u of %u" :
		       done  ? "psample: %s: %u" :
			       "psample: %s",
		       job, done, total);
	for (char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	shown = PSAMPLE_MAX(shown, (int)strlen(text));
	fprintf(stderr, "\r%-*s", shown, text);
}

void progress_hide(void)
{
	if (shown)
		fprintf(stderr, "\r%*s\r", shown, "");
	shown = 0;
}
