/* How the CPUs spent their time, by /proc/stat. */
#ifndef TOP_CPU_TIMES_H
#define TOP_CPU_TIMES_H

#include "cli/cli.h"

enum cpu_mode {
	CPU_USER,
	CPU_KERNEL,
	CPU_IRQ,
	CPU_SOFTIRQ,
	CPU_IDLE,
	NR_CPU_MODES
};

enum {
	MS_PER_TICK = 10,
	MAX_TIMED_CPUS = 256
};

/* Ticks, which wrap. */
struct cpu_times {
	uint32_t ticks[MAX_TIMED_CPUS][NR_CPU_MODES];
};

/*
 * Brings @times up to date, and puts what that added in @spent unless it is
 * NULL. @cpus is a list such as "0,2-3", or NULL. Returns whether it could.
 */
bool advance_cpu_times(struct cpu_times *times, const char *cpus,
		       struct cpu_times *spent);

#endif
