/* The command's words for diagnostics: each cause, and remedies in flags. */
#ifndef CLI_ADVICE_H
#define CLI_ADVICE_H

#include "lib/base/log.h"

/* The command's own codes. Captures keep their numbers. */
enum {
	DIAG_PTRACE_BLIND = PSAMPLE_DIAG_COMMAND,
	DIAG_PTRACE_FORBIDDEN,
	DIAG_PTRACE_NEEDS_PROC,
	DIAG_ALREADY_TRACED,
	DIAG_TRACE_FORBIDDEN,
	DIAG_TRACE_REFUSED,
	DIAG_BETWEEN_LOOKS,
	DIAG_STOPS_LATE,
	DIAG_CALLS_INTERRUPTED,
	DIAG_CGROUP_REFUSED
};

/* What decides whether a remedy can be followed. */
enum fact {
	/* A remedy can need only these eight. */
	IS_ROOT = 1 << 0,
	IS_RECORD = 1 << 1,   /* the command */
	IS_SAMPLING = 1 << 2, /* it is record or top */
	HAS_PAGES = 1 << 3,
	HAS_PERIOD = 1 << 4, /* -c, or a period in a term */
	HAS_PMU = 1 << 5,
	COPY_WAS_SMALL = 1 << 6, /* by the diagnostic's own arguments */
	FP_CHAIN_BROKE = 1 << 7, /* likewise */
	/* These can only rule one out. */
	HAS_CPU_TARGET = 1 << 8, /* -a, -C alone, or --short-tasks */
	HAS_THREAD_TARGET = 1 << 9,
	HAS_SHORT_TASKS = 1 << 10,
	HAS_PTRACE = 1 << 11,
	HAS_OFF_CPU = 1 << 12,
	HAS_PRIORITY = 1 << 13,
	HAS_LARGEST_COPY = 1 << 14,
	A_IS_ZERO = 1 << 15, /* the diagnostic's argument */
	/* No remedy asks for this one itself. */
	HAS_FP = 1 << 16 /* --call-graph fp */
};

enum {
	ADVICE_SIZE = 400
};

/* Such as "short-tasks"; NULL for a code that this psample does not know. */
const char *diagnostic_name(unsigned code);

/* The pattern of its cause and its remedies; it lasts until the next call. */
const char *advise(const struct psample_diagnostic *diagnostic, unsigned facts);

/* Completes a warning that the mini build has put in a capture. */
void add_rarer_remedies(char text[ADVICE_SIZE], unsigned code, unsigned facts);

#endif
