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
void psample_array_free(struct psample_memory *memory,
			struct psample_array *array);

#endif
