#include "table.h"

void psample_table_init(struct psample_table *table,
			struct psample_memory *memory, size_t item_size,
			size_t key_size)
{
	memset(table, 0, sizeof(*table));
	table->memory = memory;
	table->item_size = (uint16_t)item_size;
	table->key_size = (uint16_t)key_size;
}

static uint32_t psample_key_word(const void *key, unsigned offset)
{
	uint32_t word;

	memcpy(&word, (const char *)key + offset, 4);
	return word;
}

/* The slot that holds @key, or the empty one where it belongs. */
static uint32_t *psample_table_slot(const struct psample_table *table,
				    const void *key)
{
	uint32_t hash = 0, *slot;
	unsigned i;

	for (i = 0; i < table->key_size; i += 4) {
		hash = (hash ^ psample_key_word(key, i)) * 0x9e3779b1;
		hash ^= hash >> 15;
	}
	for (;; hash++) {
		const void *item;

		slot = &table->slots[hash & (table->nr_slots - 1)];
		item = psample_table_at(table, *slot);
		if (!item)
			return slot;
		for (i = 0;
		     psample_key_word(item, i) == psample_key_word(key, i);)
			if ((i += 4) == table->key_size)
				return slot;
	}
}

static void psample_table_place(struct psample_table *table, uint32_t id)
{
	*psample_table_slot(table, psample_table_at(table, id)) = id;
}

uint32_t psample_table_find(const struct psample_table *table, const void *key)
{
	return table->slots ? *psample_table_slot(table, key) : 0;
}

uint32_t psample_table_add(struct psample_table *table, const void *key)
{
	uint32_t id = psample_table_find(table, key);
	void *item;

	if (id)
		return id;
	if (table->array.count >= table->nr_slots / 2) {
		uint32_t count = table->nr_slots ? 2 * table->nr_slots : 16;
		void *slots = count >> 29 ? NULL :
					    psample_alloc(table->memory,
							  (size_t)count * 4);

		if (!slots)
			return 0;
		psample_free(table->memory, table->slots);
		table->slots = (uint32_t *)slots;
		table->nr_slots = count;
		for (id = 1; id <= table->array.count; id++)
			psample_table_place(table, id);
	}
	item = psample_array_add(table->memory, &table->array, table->item_size,
				 1);
	if (!item)
		return 0;
	memcpy(item, key, table->key_size);
	psample_table_place(table, table->array.count);
	return table->array.count;
}

void psample_table_remove(struct psample_table *table, uint32_t id)
{
	void *item = psample_table_at(table, id);
	void *last = psample_table_at(table, table->array.count);
	uint32_t *slot = psample_table_slot(table, item), moved;

	/* Whatever was probed past the hole has to be placed again. */
	for (*slot = 0;;) {
		if (++slot == table->slots + table->nr_slots)
			slot = table->slots;
		moved = *slot;
		if (!moved)
			break;
		*slot = 0;
		psample_table_place(table, moved);
	}
	if (item != last) {
		*psample_table_slot(table, last) = id;
		memcpy(item, last, table->item_size);
	}
	table->array.count--;
}

void psample_table_clear(struct psample_table *table)
{
	if (table->array.count)
		memset(table->slots, 0, (size_t)table->nr_slots * 4);
	table->array.count = 0;
}

void psample_table_free(struct psample_table *table)
{
	psample_array_free(table->memory, &table->array);
	psample_free(table->memory, table->slots);
	table->slots = NULL;
	table->nr_slots = 0;
}
