/* Opens what the user names: a capture, a pipe or a terminal's log. */
#ifndef READ_INPUT_H
#define READ_INPUT_H

#include "profile.h"

struct console_capture;

struct input {
	const char *path; /* "-" is standard input */
	bool is_named;	  /* its warnings say which file they are about */
	unsigned capture; /* which of a log's; 0 means the last */
	const char *save; /* where to keep a log's capture, or NULL */
};

/* Adds it to @profile, or exits with a message. */
void read_input(struct profile *profile, const struct input *input);

/* Exits if writing @output, which may be NULL, would replace @input. */
void keep_apart(const char *input, const char *output);

/* As with record, "-" is standard output, and an old file becomes PATH.old. */
void save_capture(const char *path, const struct console_capture *capture);

#endif
