/* Running a psample command on the board, and keeping its result here. */
#ifndef SERIAL_REMOTE_H
#define SERIAL_REMOTE_H

#include "install.h"

struct remote_run {
	const struct command *command;
	char *arguments;    /* from its name on, quoted for the board's shell */
	const char *output; /* on the host, or NULL */
	enum build_need need;
	bool full_screen;
};

/* Checks the arguments and the output before the board is touched. */
void plan_remote_run(struct remote_run *run, const char *name,
		     const struct command *command, char **arguments);

/* Runs the agent's $file. Returns the exit status. */
int run_remotely(struct agent *agent, const struct remote_run *run);

#endif
