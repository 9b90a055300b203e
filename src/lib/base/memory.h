/* The memory budget, through which the library takes every byte. */
#ifndef PSAMPLE_BASE_MEMORY_H
#define PSAMPLE_BASE_MEMORY_H

#include "base.h"

/* All zero: malloc(), with no limit. */
struct psample_memory {
	size_t limit, used;
	void *(*allocate)(void *context, size_t size);
	void (*release)(void *context, void *pointer);
	void *context;
	struct psample_piece *block, *block_end;
	struct psample_piece *first_free; /* no free piece lies before it */
};

/* The memory policy: who gets how many 128ths of the limit. */
enum psample_share {
	PSAMPLE_FOR_RINGS = 32, /* most other shares are of what they leave */
	PSAMPLE_FOR_FILE_CACHE = 16,
	PSAMPLE_FOR_RESERVE = 12, /* tasks and names leave this much free */
#ifndef PSAMPLE_CORE
	PSAMPLE_FOR_STACK_COPY = 1, /* so that small rings hold several */
	PSAMPLE_FOR_FRAMES = 6,	    /* of one stack, while it is walked */
	PSAMPLE_FOR_RULE_CACHE = 16,
	PSAMPLE_FOR_BACKLOG = 8, /* and of a large limit, four times that */
	PSAMPLE_FOR_EPOCH = 20,	 /* there are two while one is written out */
	PSAMPLE_FOR_FLIGHT_EPOCH = 10,
	PSAMPLE_FOR_WINDOW = 36, /* the flight recording */
	PSAMPLE_FOR_OUTPUT = 20, /* what waits for a slow line */
	PSAMPLE_FOR_SPANS = 2,
	PSAMPLE_FOR_INTERVALS = 8, /* of a slice; there may be two */
	PSAMPLE_FOR_JIT_FRAMES = 8 /* those that wait for a name */
#endif
};

static inline size_t psample_share_of(const struct psample_memory *memory,
				      enum psample_share share)
{
	return memory->limit / 128 * share;
}

static inline size_t psample_room(const struct psample_memory *memory)
{
	return memory->limit - memory->used;
}

static inline int psample_memory_is_low(const struct psample_memory *memory)
{
	return psample_room(memory) <
	       psample_share_of(memory, PSAMPLE_FOR_RESERVE);
}

/* From now on, carves everything out of these bytes. */
void psample_memory_use_block(struct psample_memory *memory, void *block,
			      size_t size);

/* Zeroed; NULL past the limit. */
void *psample_alloc(struct psample_memory *memory, size_t size);
void psample_free(struct psample_memory *memory, void *pointer);

/* All zero: empty. Items move when it grows. */
struct psample_array {
	void *items;
	uint32_t count, capacity;
};

/* Appends @count zeroed items of @size bytes; returns the first, or NULL. */
void *psample_array_add(struct psample_memory *memory,
			struct psample_array *array, size_t size,
			uint32_t count);

/* Appends a copy of @count @items. Returns whether there was room. */
int psample_array_append(struct psample_memory *memory,
			 struct psample_array *array, const void *items,
			 size_t size, uint32_t count);

void psample_array_free(struct psample_memory *memory,
			struct psample_array *array);

#endif
