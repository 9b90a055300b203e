#include "progress.h"

#include <stdio.h>
#include <unistd.h>

#include "line.h"

enum {
	BAR_WIDTH = 40,
	LINE_EVERY_MS = 2000
};

static int64_t said_at;

void begin_progress(const char *verb, const char *name, size_t size)
{
	say("%s %s, %zu bytes", verb, name, size);
	said_at = milliseconds();
}

/* The cursor goes back to the start, so that any message replaces the bar. */
static void draw_bar(size_t done, size_t size)
{
	char bar[BAR_WIDTH + 1] = "";

	if (done < size) {
		memset(bar, '=', (size_t)((uint64_t)done * BAR_WIDTH / size));
		fprintf(stderr, "[%-*s] %3u%%\r", BAR_WIDTH, bar,
			(unsigned)(done * 100ull / size));
	} else {
		fprintf(stderr, "%*s\r", BAR_WIDTH + 7, "");
	}
}

void show_transfer(size_t done, size_t size)
{
	if (isatty(STDERR_FILENO)) {
		draw_bar(done, size);
	} else if (done < size && milliseconds() - said_at >= LINE_EVERY_MS) {
		say("%u%% done", (unsigned)(done * 100ull / size));
		said_at = milliseconds();
	}
}
