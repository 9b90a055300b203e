/* Each thread's cycles, their usual length, and those that stalled. */
#ifndef STALLS_CYCLES_H
#define STALLS_CYCLES_H

#include "history.h"

/* In microseconds; .count is 0 if nothing was measured. */
struct spread {
	uint32_t count;
	uint64_t quartile, median, upper_quartile, p99, worst;
};

/* A thread's spans of one name, or else its rounds from wait to wait. */
struct loop {
	const struct track *track;
	const char *span; /* or NULL */
	struct spread length;
	struct spread latency; /* of the thread, out of its usual wait */
	uint64_t period;       /* of the thread; 0 if it keeps none */
	uint32_t nr_stalls;
};

struct stall {
	struct extent time;
	uint32_t loop;	 /* an index */
	uint32_t depth;	 /* of its span */
	bool unfinished; /* the capture ends first */
};

struct cycles {
	const struct history *history;
	struct extent window; /* only stalls that meet it are kept */
	uint64_t deadline;    /* what makes a stall; 0 for an unusual length */
	struct psample_array loops, stalls;
};

enum {
	FEWEST_CYCLES = 10
};

static inline struct loop *loop_at(const struct cycles *cycles, uint32_t index)
{
	return (struct loop *)cycles->loops.items + index;
}

/* Adds the loops of @track, and their stalls. */
void find_cycles(struct cycles *cycles, const struct track *track);

/* Puts the longest stall first. */
void sort_stalls(struct cycles *cycles);

#endif
