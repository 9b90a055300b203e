/* Gets captures back out of a terminal's output. */
#ifndef CONSOLE_LOG_H
#define CONSOLE_LOG_H

#include <stdbool.h>

#include "console_scan.h"

struct console_capture {
	uint8_t *data; /* the caller frees it; lost lines are left out */
	size_t size;
	unsigned number;   /* of this capture, from 1 */
	unsigned count;	   /* of captures in the log */
	char warning[640]; /* what is missing, or "" */
	char note[160];	   /* which capture, and how many repairs; or "" */
};

/*
 * Reads capture number @choice, or with 0 the last, from a saved log. Returns
 * 0, -ENOMSG if it holds none, -ERANGE if it holds fewer, -E2BIG if it has
 * too many captures or lines out of order, or -ENOMEM.
 */
int console_log_read(const void *text, size_t size, unsigned choice,
		     struct console_capture *out);

/* The same in steps, for text that is still arriving: feed it to @scanner. */
struct console_log {
	struct console_scanner scanner;
	struct console_lines *captures;
	unsigned count;
	uint64_t lines_seen;
	uint64_t effort; /* captures passed over, and lines moved */
	bool ended;	 /* the latest line was the end of a capture */
	int error;
};

void console_log_init(struct console_log *log);
int console_log_capture(const struct console_log *log, unsigned choice,
			struct console_capture *out);
void console_log_free(struct console_log *log);

#endif
