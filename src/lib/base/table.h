/* A hash table that numbers its items 1, 2, 3... as they are added. */
#ifndef PSAMPLE_BASE_TABLE_H
#define PSAMPLE_BASE_TABLE_H

#include "memory.h"

/*
 * It grows by one bucket at a time (linear hashing), so no addition stalls.
 * An item starts with its key: a multiple of 4 bytes, with no padding.
 */
struct psample_table {
	struct psample_memory *memory;
	struct psample_array array;
	struct psample_array buckets; /* at least as many as items */
	uint32_t mask;		      /* covers their indexes */
	uint16_t item_size, key_size;
};

void psample_table_init(struct psample_table *table,
			struct psample_memory *memory, size_t item_size,
			size_t key_size);

/* The ID of the item with @key, or 0. */
uint32_t psample_table_find(const struct psample_table *table, const void *key);

/*
 * The ID of the item with @key. A missing one is added, zeroed past its key; 0
 * means that there was no room.
 */
uint32_t psample_table_add(struct psample_table *table, const void *key);

/* NULL for ID 0. The pointer lasts until the table changes. */
static inline void *psample_table_at(const struct psample_table *table,
				     uint32_t id)
{
	return id ? (char *)table->array.items +
			       (size_t)(id - 1) * table->item_size :
		    NULL;
}

/* By its index from 0; NULL past the last. */
static inline void *psample_table_item(const struct psample_table *table,
				       uint32_t index)
{
	return index < table->array.count ? psample_table_at(table, index + 1) :
					    NULL;
}

/* The item with @key, or NULL. */
void *psample_table_lookup(const struct psample_table *table, const void *key);

/* The item with @key, which is added if it is missing; NULL without room. */
void *psample_table_get(struct psample_table *table, const void *key);

/* The last item takes over @id. */
void psample_table_remove(struct psample_table *table, uint32_t id);

/* Empties it, but keeps its memory. */
void psample_table_clear(struct psample_table *table);

/* Empties it, and frees its memory. It can still be used. */
void psample_table_free(struct psample_table *table);

#endif
