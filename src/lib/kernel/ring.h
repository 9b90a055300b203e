/* The rings that the kernel fills, one for each CPU, read in time order. */
#ifndef PSAMPLE_KERNEL_RING_H
#define PSAMPLE_KERNEL_RING_H

#include "record.h"

/* Positions wrap at 32 bits, which every CPU loads and stores atomically. */
struct psample_ring {
	uint8_t *page; /* the kernel's page of positions; NULL if unmapped */
	uint32_t tail, released;
	/* This pass ends at the goal, or a little after. */
	uint32_t goal, head;
	uint64_t time; /* of the record at .tail */
	int fd, cpu;
	uint8_t was_full; /* records may have been lost that no record tells */
};

struct psample_rings {
	struct psample_ring *ring;
	unsigned count;
	uint32_t page_size, size; /* of each ring's records; a power of two */
	struct psample_layout layout;
	uint8_t *spare; /* for a record that wraps around */
	uint32_t spare_size;
};

/* Begins a pass over the records that are there now. */
void psample_rings_begin(struct psample_rings *rings);

/* The ring with the oldest record, or NULL at the end of the pass. */
struct psample_ring *psample_rings_next(struct psample_rings *rings);

/*
 * Takes that record, which lasts until the next call on @rings. One that makes
 * no sense is given as one lost record.
 */
void psample_ring_take(struct psample_rings *rings, struct psample_ring *ring,
		       struct psample_record *record);

#endif
