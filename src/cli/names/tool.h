/* A program of the host's toolchain, which answers a list of questions. */
#ifndef NAMES_TOOL_H
#define NAMES_TOOL_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

/* Start from all zero. */
struct tool {
	FILE *questions, *answers;
	pid_t pid;
	char *line;
	size_t capacity;
};

/* Adds a line to its input. */
void tool_ask(struct tool *tool, const char *question);

/* Runs it, with no shell. Returns 0 or an errno value. */
int tool_start(struct tool *tool, const char *const arguments[]);

/* The next line, which lasts until the next call; NULL at the end. */
char *tool_answer(struct tool *tool);

/* Frees it at any stage. Returns whether it ran and succeeded. */
bool tool_finish(struct tool *tool);

#endif
