/* The rings that the kernel fills, one for each CPU, read in time order. */
#ifndef PSAMPLE_KERNEL_RING_H
#define PSAMPLE_KERNEL_RING_H

#include "parse.h"

enum {
	PSAMPLE_LONGEST_RECORD = 4352 /* but for a stack: the longest path */
};

/* Positions wrap at 32 bits, which every CPU loads and stores atomically. */
struct psample_ring {
	uint8_t *page; /* the kernel's page of positions; NULL if unmapped */
	uint32_t tail, released;
	/* This pass ends at the goal, or a little after. */
	uint32_t goal, head;
	struct psample_perf_event_header header; /* of the record at .tail */
	uint64_t time;
	uint32_t overflow; /* where the head was when it was last seen full */
	int fd;
	uint8_t overflow_ahead; /* the tail has yet to get there */
	uint8_t was_full;	/* since the last stop */
	uint8_t was_crammed;	/* ever too full even for a mapping */
};

struct psample_rings {
	struct psample_ring *ring;
	unsigned count;
	uint32_t page_size, size; /* of each ring's records; a power of two */
	uint8_t *spare;		  /* for a record that wraps or is unaligned */
	uint32_t spare_size;
};

/* Begins a pass over the records that are there now. */
void psample_rings_begin(struct psample_rings *rings);

/* The ring with the oldest record, or NULL at the end of the pass. */
struct psample_ring *psample_rings_next(struct psample_rings *rings);

/*
 * Takes that record, which lasts until the next call on @rings. One that makes
 * no sense is given as one lost record, and the place of an overflow as none.
 */
void psample_ring_take(struct psample_rings *rings, struct psample_ring *ring,
		       struct psample_record *record);

#endif
