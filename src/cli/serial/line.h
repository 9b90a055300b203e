/* The line to the board: a terminal device, or a command's input and output. */
#ifndef SERIAL_LINE_H
#define SERIAL_LINE_H

#include <signal.h>
#include <sys/types.h>
#include <termios.h>

#include "cli/cli.h"

struct line {
	const char *name; /* for messages; NULL while it is not open */
	int in, out;
	unsigned baud;	      /* 0 through a command */
	struct termios saved; /* the device's modes */
	pid_t command;
	int lent_terminal; /* ours, while the command has it; or -1 */
	bool hung_up;
};

/* Counts Ctrl-C, SIGTERM and the like, from when a line is opened. */
extern volatile sig_atomic_t interruptions;

/* These exit with a message if they fail. */
void line_open_device(struct line *line, const char *path, unsigned baud);
void line_open_command(struct line *line, const char *command);

/* Leaves the device's modes as they were, or ends the command. */
void line_close(struct line *line);

/* Gives up on what the line will not take, which then shows as silence. */
void line_send(struct line *line, const char *text);

/* The same, a few bytes at a time, for a board that bursts overrun. */
void line_trickle(struct line *line, const char *text);

/* Returns 0 after @ms, a signal or a hang-up. */
size_t line_receive(struct line *line, char *text, size_t size, int64_t ms);

/* The milliseconds that @bytes take on the wire, if that is known. */
int64_t line_time(const struct line *line, size_t bytes);

/* "; NAME (pid N) has it open too" if another process does, or else "". */
const char *line_rival(const struct line *line);

int64_t milliseconds(void);

/* Exits, as a shell would report it, if there has been an interruption. */
void exit_if_interrupted(void);

#endif
