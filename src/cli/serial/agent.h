/*
 * The agent: a few lines of shell that run on the board for as long as we are
 * there. They check each request, run it once, and answer.
 *
 *     request    #ps#TICKET#COMMAND#CHECK
 *     reply      #ps=TICKET#DONE#RESULT=TICKET#DONE#RESULT=
 *
 * Every line gets a reply, said twice in place of a checksum. DONE is the
 * ticket of the last request that ran. CHECK is "DONE TICKET COMMAND", or the
 * MD5 of that, so a request runs only right after the one it was to follow.
 *
 * Reading with "read" bypasses the line editor, its limit and its history. A
 * child shell leaves the user's as it was, and no terminal mode is changed. If
 * the agent is gone, a request is a comment.
 */
#ifndef SERIAL_AGENT_H
#define SERIAL_AGENT_H

#include <stdio.h>

#include "cli/read/console_log.h"
#include "encoding.h"
#include "line.h"

#define AGENT_REQUEST "#ps#"
#define AGENT_REPLY "#ps="
#define AGENT_GREETING AGENT_REPLY "0#0#="
#define AGENT_QUIT AGENT_REQUEST "quit\n"

/* What starts it, when typed at a prompt. */
extern const char agent_command[];

struct agent {
	struct line *line;
	bool running;
	bool overruns; /* the board cannot take the line at full speed */
	bool has_md5, checks_by_md5;
	int64_t extra_patience; /* milliseconds, for a slow command */

	unsigned issued;	 /* the latest ticket */
	char asked[64];		 /* how the latest request begins */
	unsigned answered, done; /* from the latest reply */
	char result[512];
	int64_t heard_at, alive_at;
	size_t block; /* how much text to risk in one request */
	unsigned resent;

	char text[16384]; /* of the line that is arriving */
	size_t text_size;
	/* While these are set, they get capture lines and all other text. */
	struct console_log *log;
	void (*show)(void *context, const char *line, size_t size);
	void *context;
};

/* Call it once the agent has greeted. */
void agent_prepare(struct agent *agent, struct line *line);

/* Ends the agent and what it started. Returns false if it was not heard to. */
bool agent_quit(struct agent *agent);

/* MD5 halves a request's length, but costs the board two processes. */
void agent_check_by_md5(struct agent *agent, bool wanted);

/*
 * Runs a short, printable command with no '#' in the agent's shell; what it
 * puts in $r is then .result. Says why and returns false if the board is lost.
 */
bool agent_try(struct agent *agent, const char *command);

/* These take any text, and exit if the board is lost or we are interrupted. */
void agent_run(struct agent *agent, const char *command);

/* Runs it in a subshell. Returns its exit status; its words are .result. */
int agent_ask(struct agent *agent, const char *command);

/*
 * Stores @data in the agent's memory, in encoded pieces. There, "each COMMAND"
 * runs COMMAND on each piece. @progress may be NULL.
 */
void agent_store(struct agent *agent, const uint8_t *data, size_t size,
		 encode_fn *encode, void (*progress)(size_t done, size_t size));

/* Takes what arrives within @ms; returns as soon as anything has. */
void agent_listen(struct agent *agent, int64_t ms);

/* Passes on a last line that has no newline. */
void agent_flush(struct agent *agent);

void complain_of_noise(const struct line *line);

#endif
