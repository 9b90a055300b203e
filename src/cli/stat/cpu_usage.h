/* The user and system time of a run's target, as the kernel accounts it. */
#ifndef STAT_CPU_USAGE_H
#define STAT_CPU_USAGE_H

#include "cli/measure/run.h"
#include "cli/top/cpu_times.h"

struct cpu_usage {
	uint64_t user_us, system_us;
	bool known;
	struct cpu_times cpus;
};

/* Call it when counting starts. */
void begin_cpu_usage(struct cpu_usage *usage, const struct run *run);

/* Call it after end_run(). Returns whether @usage now holds the run's times. */
bool end_cpu_usage(struct cpu_usage *usage, const struct run *run);

#endif
