/* What the library has to say: its errors, and the warnings that it keeps. */
#ifndef PSAMPLE_BASE_LOG_H
#define PSAMPLE_BASE_LOG_H

#include "base.h"

struct psample_log {
	void (*print)(void *context, int error, const char *message);
	void *context;
	int strict;
	int error; /* the first; it sticks */
	unsigned size;
	char warnings[3072]; /* for the capture, each with its NUL */
};

/* Besides these, a message's level may be a negative errno. */
enum psample_level {
	PSAMPLE_NOTE,	 /* a reader can work it out, so it is not kept */
	PSAMPLE_WARNING, /* said once, and kept */
	PSAMPLE_DEGRADED /* likewise; but an error if .strict */
};

/* Returns the sticky error. Only the first error is told. */
int psample_say(struct psample_log *log, int level, const char *format, ...)
	PSAMPLE_PRINTF(3);

#define PSAMPLE_MEMORY_MESSAGE                                                 \
	"too little memory to start; allow more (--memory)"
int psample_no_memory(struct psample_log *log);

#endif
