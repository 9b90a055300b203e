/* A program of the host's toolchain, which may be missing, fail or hang. */
#ifndef NAMES_TOOL_H
#define NAMES_TOOL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "lib/base/cursor.h"

/* Start from all zero; the first few members may be set before it starts. */
struct tool {
	FILE *input;	      /* the tool takes it over */
	const char *job;      /* shown on a terminal once it takes a second */
	unsigned patience;    /* more seconds than usual that it may need */
	unsigned cpu_limit;   /* in seconds; also limits its memory */
	bool with_stderr;     /* as part of its output */
	unsigned done, total; /* of the job, in any unit */

	pid_t pid;
	int output;
	uint64_t deadline; /* for its next progress */
	const char *failure;
	bool hung;
	char *buffer;
	size_t start, end;
};

/* For a tool that may read all of a file before it answers. */
static inline unsigned patience_for(const struct psample_file *file)
{
	return (unsigned)(file->size >> 21);
}

/* Whether @program is a path to a program, or the name of one on the PATH. */
bool tool_exists(const char *program);

/* Adds a line to its input. */
void tool_ask(struct tool *tool, const char *question);

/* Makes the rest of @bytes its input. */
void tool_feed(struct tool *tool, struct psample_cursor *bytes);

/* Runs it, with no shell. If that fails, it has no output. */
void tool_start(struct tool *tool, const char *const arguments[]);

/* The next line, which lasts until the next call; NULL at the end. */
char *tool_line(struct tool *tool);

/* Copies all of its output, which may not be more than @limit bytes. */
void tool_copy(struct tool *tool, FILE *to, uint64_t limit);

/* Says that its output made sense. Without that, it is stopped before long. */
void tool_progress(struct tool *tool);

/* Stops reading from it. The first reason is kept. */
void tool_fail(struct tool *tool, const char *reason);

/* Ends and frees it at any stage. Returns why it failed, or NULL. */
const char *tool_finish(struct tool *tool);

#endif
