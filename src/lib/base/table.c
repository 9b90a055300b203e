#include "table.h"

/* The first item in a bucket; and after the item of that index, the next. */
struct psample_bucket {
	uint32_t first, next;
};

uint32_t psample_digest(uint32_t digest, const void *data, size_t size)
{
	const uint8_t *byte = (const uint8_t *)data, *end;

	for (end = size ? byte + size : byte; byte != end; byte++)
		digest = (digest ^ *byte) * 0x9e3779b1u;
	return digest;
}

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

/* The link to the item with @key, or the empty one where it belongs. */
static uint32_t *psample_table_link(const struct psample_table *table,
				    const void *key)
{
	struct psample_bucket *buckets =
		(struct psample_bucket *)table->buckets.items;
	unsigned size = table->key_size, i = 0;
	uint32_t hash = 0, *link;

	do
		hash = (hash ^ hash >> 15 ^ psample_key_word(key, i)) *
		       0x9e3779b1;
	while ((i += 4) < size);
	hash = (hash ^ hash >> 15) & table->mask;
	if (hash >= table->buckets.count)
		hash &= table->mask >> 1;
	for (link = &buckets[hash].first; *link;
	     link = &buckets[*link - 1].next) {
		const char *item = (const char *)table->array.items +
				   (size_t)(*link - 1) * table->item_size;

		for (i = 0;
		     psample_key_word(item, i) == psample_key_word(key, i);)
			if ((i += 4) == size)
				return link;
	}
	return link;
}

/* Links the item @id in. Returns the one that followed it before. */
static uint32_t psample_table_place(struct psample_table *table, uint32_t id)
{
	struct psample_bucket *bucket =
		(struct psample_bucket *)table->buckets.items + (id - 1);
	uint32_t next = bucket->next;

	bucket->next = 0;
	*psample_table_link(table, psample_table_at(table, id)) = id;
	return next;
}

uint32_t psample_table_find(const struct psample_table *table, const void *key)
{
	return table->array.count ? *psample_table_link(table, key) : 0;
}

/* A new bucket takes about half the items of an old one. Says if it could. */
static int psample_table_split(struct psample_table *table)
{
	uint32_t index = table->buckets.count, id;
	struct psample_bucket *old;

	if (!psample_array_add(table->memory, &table->buckets, sizeof(*old), 1))
		return 0;
	table->mask |= index;
	old = (struct psample_bucket *)table->buckets.items +
	      (index & table->mask >> 1);
	id = old->first;
	for (old->first = 0; id;)
		id = psample_table_place(table, id);
	return 1;
}

uint32_t psample_table_add(struct psample_table *table, const void *key)
{
	uint32_t *link;
	void *item;

	if (table->array.count == table->buckets.count &&
	    !psample_table_split(table))
		return psample_table_find(table, key);
	link = psample_table_link(table, key);
	if (*link)
		return *link;
	item = psample_array_add(table->memory, &table->array, table->item_size,
				 1);
	if (!item)
		return 0;
	memcpy(item, key, table->key_size);
	return *link = table->array.count;
}

static void *psample_table_unlink(struct psample_table *table, uint32_t id)
{
	uint32_t *next =
		&((struct psample_bucket *)table->buckets.items)[id - 1].next;
	void *item = psample_table_at(table, id);

	*psample_table_link(table, item) = *next;
	*next = 0;
	return item;
}

void psample_table_remove(struct psample_table *table, uint32_t id)
{
	void *item = psample_table_unlink(table, id);

	if (id < table->array.count) {
		memcpy(item, psample_table_unlink(table, table->array.count),
		       table->item_size);
		psample_table_place(table, id);
	}
	table->array.count--;
}

#ifndef PSAMPLE_IN_HEADER
void psample_table_clear(struct psample_table *table)
{
	table->array.count = table->buckets.count = table->mask = 0;
}
#endif

void psample_table_free(struct psample_table *table)
{
	psample_array_free(table->memory, &table->array);
	psample_array_free(table->memory, &table->buckets);
	table->mask = 0;
}

void *psample_table_lookup(const struct psample_table *table, const void *key)
{
	return psample_table_at(table, psample_table_find(table, key));
}

void *psample_table_get(struct psample_table *table, const void *key)
{
	return psample_table_at(table, psample_table_add(table, key));
}
