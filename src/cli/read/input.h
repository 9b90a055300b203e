/* Opens what the user names: a capture, a pipe or a terminal's log. */
#ifndef READ_INPUT_H
#define READ_INPUT_H

#include "profile.h"

struct input {
	const char *path; /* "-" is standard input */
	bool is_named;	  /* its warnings say which file they are about */
	unsigned capture; /* which of a log's; 0 means the last */
	const char *save; /* where to keep a log's capture, or NULL */
};

/* Adds it to @profile, or exits with a message. */
void read_input(struct profile *profile, const struct input *input);

#endif
