/*
 * The books hold the samples against the kernel's own count of CPU time or of
 * events, on each CPU. What is missing beyond doubt is passed on as unsampled.
 */
#ifndef PSAMPLE_GUARDS_BOOKS_H
#define PSAMPLE_GUARDS_BOOKS_H

#include "../pipeline/stage.h"

enum {
	PSAMPLE_USER_TIME,
	PSAMPLE_SYSTEM_TIME,
	PSAMPLE_IDLE_TIME,
	PSAMPLE_OTHER_TIME, /* stolen, or in interrupts */
	PSAMPLE_NR_TIMES
};

/* Nanoseconds by /proc, since the start. */
struct psample_times {
	uint64_t sum[PSAMPLE_NR_TIMES], last[PSAMPLE_NR_TIMES];
};

/* Of one event on one CPU, in weight. */
struct psample_account {
	uint64_t sampled, unsampled;
	uint64_t busy; /* as .sampled, but for the idle task */
};

struct psample_cpu_books {
	struct psample_times times;
	struct psample_account accounts[PSAMPLE_MAX_EVENTS];
};

/* Of one event over all CPUs. */
struct psample_ledger {
	uint64_t samples, sampled, unsampled;
	uint64_t longest_period;
	struct psample_counter counter;
};

struct psample_books {
	struct psample_stage stage;
	struct psample_source *source;
	struct psample_cpu_books *cpus;
	int running, saw_setuid;
	unsigned looks; /* for a setuid program, in this slice */
	uint64_t lost, exits;
	uint64_t next_balance;	    /* in time since the start */
	struct psample_times times; /* the target's */
	struct psample_ledger ledgers[PSAMPLE_MAX_EVENTS];
#ifndef PSAMPLE_IN_HEADER
	/* Unless NULL, it stands in for psample_name_cause(). */
	unsigned (*explain)(uint64_t missing);
#endif
};

/* NULL if it fails. */
struct psample_books *psample_add_books(struct psample_setup *setup,
					struct psample_source *source);

/* Gathers evidence, from a task's exit, of why samples may be missing. */
void psample_note_exit(struct psample_books *books,
		       const struct psample_record *record);

/* The code that says why so many samples are @missing. */
unsigned psample_name_cause(const struct psample_books *books,
			    uint64_t missing);

#endif
