/* record --ptrace: sampling by brief stops, for kernels without perf events. */
#ifndef PTRACE_PTRACE_H
#define PTRACE_PTRACE_H

#include "cli/record/record.h"

/* Makes the tracer the source of a handle that is being opened. */
int open_tracer(struct recording *recording, struct psample_parts *parts,
		const struct psample_config *config);

/* Finds the target's threads, once the handle has its stages. */
void attach_tracer(struct psample_parts *parts);

#endif
