/* Diagnostics: codes with arguments, which a handle's owner puts in words. */
#ifndef PSAMPLE_BASE_LOG_H
#define PSAMPLE_BASE_LOG_H

#include "base.h"

/* Captures keep these numbers, so new ones go at the end of their range. */
enum psample_code {
	PSAMPLE_DIAG_NO_MEMORY = 1,
	PSAMPLE_DIAG_LEFT_OUT,
	PSAMPLE_DIAG_BAD_CONFIG,
	PSAMPLE_DIAG_UNKNOWN_EVENT,
	PSAMPLE_DIAG_BAD_TERM,
	PSAMPLE_DIAG_EXTRA_EVENT,
	PSAMPLE_DIAG_NO_TRACEFS,
	PSAMPLE_DIAG_NO_PERF_EVENTS,
	PSAMPLE_DIAG_FORBIDDEN,
	PSAMPLE_DIAG_NO_KERNEL,
	PSAMPLE_DIAG_EVENT_REFUSED,
	PSAMPLE_DIAG_NO_PMU,
	PSAMPLE_DIAG_LESS_PRECISE,
	PSAMPLE_DIAG_TICK_BOUND,
	PSAMPLE_DIAG_RATE_LOWERED,
	PSAMPLE_DIAG_BAD_CPUS,
	PSAMPLE_DIAG_CPU_OFFLINE,
	PSAMPLE_DIAG_CPU_LACKS_EVENT,
	PSAMPLE_DIAG_RINGS_RAISED,
	PSAMPLE_DIAG_RINGS_TOO_LARGE,
	PSAMPLE_DIAG_LOCKED_MEMORY,
	PSAMPLE_DIAG_CALL_FAILED,
	PSAMPLE_DIAG_NO_FILES,
	PSAMPLE_DIAG_NO_TARGET,
	PSAMPLE_DIAG_TARGET_FORBIDDEN,
	PSAMPLE_DIAG_CPUS_FORBIDDEN,
	PSAMPLE_DIAG_ATTACH_RACE,
	PSAMPLE_DIAG_NO_PROC,
	PSAMPLE_DIAG_TASKS_FULL,
	PSAMPLE_DIAG_PROFILE_FULL,
	PSAMPLE_DIAG_NAMES_FULL,
	PSAMPLE_DIAG_LOST,
	PSAMPLE_DIAG_THROTTLED,
#ifndef PSAMPLE_CORE
	PSAMPLE_DIAG_UNSAMPLED,
	PSAMPLE_DIAG_TOO_BRIEF,
	PSAMPLE_DIAG_TOO_FEW_EVENTS,
	PSAMPLE_DIAG_SHORT_TASKS = 48,
	PSAMPLE_DIAG_SETUID,
	PSAMPLE_DIAG_PMU_SILENT,
	PSAMPLE_DIAG_NO_STACK_COPIES,
	PSAMPLE_DIAG_STACKS_SHORT,
	PSAMPLE_DIAG_KERNEL_HIDDEN,
	PSAMPLE_DIAG_NO_KALLSYMS,
	PSAMPLE_DIAG_JIT_MAP_IGNORED,
	PSAMPLE_DIAG_WAITS_NEED_CLOCK,
	PSAMPLE_DIAG_NO_SWITCHES,
	PSAMPLE_DIAG_NO_WAIT_STACKS,
	PSAMPLE_DIAG_NO_PREEMPTION,
	PSAMPLE_DIAG_WINDOW_SHORT,
	PSAMPLE_DIAG_WRITE_FAILED,
	PSAMPLE_DIAG_CAPTURE_FULL,
	PSAMPLE_DIAG_CPU_UNPLUGGED,
	PSAMPLE_DIAG_THINNED,
	PSAMPLE_DIAG_NO_WAKERS,
	PSAMPLE_DIAG_SPANS_DROPPED,

	PSAMPLE_DIAG_OVERWEIGHT,
	PSAMPLE_DIAG_LINE_SLOW,
#ifndef PSAMPLE_IN_HEADER
	/* Only the command raises these, and only it has words for them. */
	PSAMPLE_DIAG_COMMAND = 96,
#endif
#endif
	PSAMPLE_NR_CODES = 128
};

/* Besides these, a diagnostic's level may be a negative errno. */
enum psample_level {
	PSAMPLE_NOTE, /* a reader can work it out, so no capture keeps it */
	PSAMPLE_WARNING,
	PSAMPLE_DEGRADED /* a warning; but an error if .strict */
};

struct psample_diagnostic {
	unsigned code;
	int level;
	const char *name; /* in its words, $s stands for this */
	uint64_t a, b;	  /* and $a and $b for these */
};

struct psample_log {
	/* The pattern for a diagnostic's words. */
	const char *(*words)(const struct psample_diagnostic *diagnostic);
	void (*print)(void *context, int error, const char *message);
	void (*keep)(void *keeper, unsigned code, const char *message);
	void *context, *keeper;
	int strict;
	int error;			 /* the first; it sticks */
	uint32_t said[PSAMPLE_NR_CODES]; /* a bit for each subject, by a hash */
};

/* Says each warning once, and only the first error. Returns that error. */
int psample_say(struct psample_log *log, int level, unsigned code,
		const char *name, uint32_t a, uint32_t b);

/* The same for counts that may pass 32 bits, which make a call longer. */
int psample_say_counts(struct psample_log *log, int level, unsigned code,
		       const char *name, uint64_t a, uint64_t b);

/* psample_say() for a code without arguments. */
int psample_tell(struct psample_log *log, int level, unsigned code);

static inline int psample_no_memory(struct psample_log *log)
{
	return psample_tell(log, -ENOMEM, PSAMPLE_DIAG_NO_MEMORY);
}

/* Fails with @error, which the system call @name gave. */
int psample_call_failed(struct psample_log *log, int error, const char *name);

/* The library's own words, in terms of the config's fields. */
const char *psample_words(const struct psample_diagnostic *diagnostic);

#endif
