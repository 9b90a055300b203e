/* Running "record" on the board, and keeping its capture here. */
#ifndef SERIAL_REMOTE_H
#define SERIAL_REMOTE_H

#include "agent.h"

struct remote_run {
	char *arguments; /* for the board's shell, quoted */
	const char *output;
	bool outgrows_mini; /* it needs what psample-mini lacks */
};

/* Checks record's flags and the output before the board is touched. */
void plan_remote_run(struct remote_run *run, char **arguments);

/* Runs the agent's $file. Returns the exit status. */
int record_remotely(struct agent *agent, const struct remote_run *run);

#endif
