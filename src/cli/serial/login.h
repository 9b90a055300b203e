/* Gets from whatever the console shows to a shell that runs the agent. */
#ifndef SERIAL_LOGIN_H
#define SERIAL_LOGIN_H

#include "line.h"

struct login {
	struct line *line;
	const char *user; /* or NULL, to refuse a login prompt */
	unsigned names_sent, agents_sent;
	bool password_sent, logged_in;
};

/* Exits with a message that says what answered instead, if no shell does. */
void reach_agent(struct login *login);

/* Once the agent has ended: takes the prompt, and logs out if we logged in. */
void leave_shell(struct login *login);

#endif
