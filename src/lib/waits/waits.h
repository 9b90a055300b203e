/* The stages that measure time off the CPU. */
#ifndef PSAMPLE_WAITS_WAITS_H
#define PSAMPLE_WAITS_WAITS_H

#include "../pipeline/interval.h"
#include "../stacks/stacks.h"

/* Helper events that watch whole CPUs, whatever the target is. */
enum {
	PSAMPLE_WATCH_TURNS = PSAMPLE_TRACKING - 4,
	PSAMPLE_WATCH_TASKS,
	PSAMPLE_WATCH_TIMER_ENTRY,
	PSAMPLE_WATCH_TIMER_EXIT
};

/* Asks for switch records, and for a helper that samples at each switch. */
void psample_ask_for_switches(struct psample_perf *perf);

/* Turns those into samples in the states BLOCKED and PREEMPTED. */
void psample_add_waits(struct psample_tracker *tracker, int keeps_intervals);

/*
 * Opens the tracepoint @name on every CPU, or with NULL the records of its
 * switches. Returns whether it could.
 */
int psample_watch(struct psample_perf *perf, unsigned event, const char *folder,
		  const char *name);

/*
 * Gives a record for each wake-up, with its cause in .misc, and one
 * with no cause for whoever kept a thread from its CPU. @folder has the
 * tracepoints. Returns whether wake-ups are traced.
 */
int psample_add_wakers(struct psample_tracker *tracker,
		       struct psample_perf *perf, const char *folder,
		       int keeps_intervals);

/*
 * Makes up a switch for each thread that is found asleep, with a sample of the
 * event PSAMPLE_TRACKING. It copies @stack_bytes of its stack.
 */
void psample_add_sleepers(struct psample_tracker *tracker,
			  uint32_t stack_bytes);

#endif
