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
PSAMPLE_INTERNAL int psample_say(struct psample_log *log, int level,
				 const char *format, ...) PSAMPLE_PRINTF(3);

#ifdef PSAMPLE_NO_MESSAGES
#define psample_say(log, level, ...)                                           \
	((void)sizeof(psample_say(log, level, __VA_ARGS__)),                   \
	 psample_say(log, level, "PSAMPLE_NO_MESSAGES hides the reason"))
#endif

#define PSAMPLE_MEMORY_MESSAGE                                                 \
	"too little memory to start; allow more (--memory)"
PSAMPLE_INTERNAL int psample_no_memory(struct psample_log *log);

#endif
