/* record --ptrace: sampling by brief stops, for kernels without perf events. */
#ifndef PTRACE_PTRACE_H
#define PTRACE_PTRACE_H

#include "cli/record/record.h"

/*
 * False in a build that lacks the functions below. As a macro, it removes the
 * calls to them even with no optimization.
 */
#ifdef BUILD_MINI
#define uses_ptrace(recording) false
#else
#define uses_ptrace(recording) ((recording)->ptrace)
#endif

/* In place of psample_open(), after prepare_run(). */
int open_tracer(struct recording *recording);

/* Call it after every wait. Returns when it is next due, as now_ms() counts. */
uint64_t poll_tracer(void);

/* Lets every thread go, stops the handle, and tells what was missed. */
void stop_tracer(void);

/* Before psample_close(). */
void close_tracer(void);

#endif
