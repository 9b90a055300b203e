#include "memory.h"

/* Heads each allocation, and is the unit in which they are measured. */
struct psample_piece {
	size_t units; /* this header included */
	size_t taken;
};

void psample_memory_use_block(struct psample_memory *memory, void *block,
			      size_t size)
{
	size_t unit = sizeof(struct psample_piece);
	size_t skip = -(uintptr_t)block % unit;
	size_t units = size > skip ? (size - skip) / unit : 0;

	memory->block = (struct psample_piece *)(void *)((char *)block + skip);
	memory->first_free = memory->block;
	memory->block_end = memory->block + units;
	if (units) {
		memory->block->units = units;
		memory->block->taken = 0;
	}
}

/* First fit, joining free neighbours on the way. */
static struct psample_piece *psample_carve(struct psample_memory *memory,
					   size_t units)
{
	struct psample_piece *end = memory->block_end, *piece, *next;

	for (piece = memory->first_free; piece < end; piece += piece->units) {
		if (piece->taken) {
			if (piece == memory->first_free)
				memory->first_free += piece->units;
			continue;
		}
		while ((next = piece + piece->units) < end && !next->taken)
			piece->units += next->units;
		if (piece->units > units) {
			piece[units].units = piece->units - units;
			piece[units].taken = 0;
		}
		if (piece->units >= units)
			return piece;
	}
	return NULL;
}

static size_t psample_units(size_t size)
{
	return size / sizeof(struct psample_piece) + 2;
}

static int psample_uses_malloc(const struct psample_memory *memory)
{
	return !PSAMPLE_EMBEDDED || (!memory->block && !memory->allocate);
}

static int psample_fits(const struct psample_memory *memory, size_t units)
{
	return !memory->limit ||
	       memory->used + units * sizeof(struct psample_piece) <=
		       memory->limit;
}

void *psample_alloc(struct psample_memory *memory, size_t size)
{
	struct psample_piece *piece;
	size_t units = psample_units(size);

	if (size > SIZE_MAX / 2 || !psample_fits(memory, units))
		return NULL;
	size = units * sizeof(*piece);
	if (psample_uses_malloc(memory))
		piece = (struct psample_piece *)calloc(1, size);
	else if (memory->block)
		piece = psample_carve(memory, units);
	else
		piece = (struct psample_piece *)memory->allocate(
			memory->context, size);
	if (!piece)
		return NULL;
	/* calloc() leaves fresh pages untouched, and so not yet resident. */
	if (!psample_uses_malloc(memory))
		memset(piece, 0, size);
	piece->units = units;
	piece->taken = 1;
	memory->used += size;
	return piece + 1;
}

void psample_free(struct psample_memory *memory, void *pointer)
{
	struct psample_piece *piece = (struct psample_piece *)pointer;

	if (!piece)
		return;
	piece--;
	memory->used -= piece->units * sizeof(*piece);
	piece->taken = 0;
	if (PSAMPLE_EMBEDDED && memory->block)
		memory->first_free = PSAMPLE_MIN(memory->first_free, piece);
	else if (PSAMPLE_EMBEDDED && memory->release)
		memory->release(memory->context, piece);
	else
		free(piece);
}

/*
 * Moves @used bytes to a place of @size. realloc() moves the pages of a large
 * array, where a copy would take milliseconds on a slow core.
 */
static void *psample_enlarge(struct psample_memory *memory, void *old,
			     size_t used, size_t size)
{
	struct psample_piece *piece = (struct psample_piece *)old;
	size_t units = psample_units(size);
	void *moved;

	if (PSAMPLE_WITH_PROFILE && old && psample_uses_malloc(memory) &&
	    psample_fits(memory, units)) {
		piece = (struct psample_piece *)realloc(piece - 1,
							units * sizeof(*piece));
		if (!piece)
			return NULL;
		memory->used += (units - piece->units) * sizeof(*piece);
		piece->units = units;
		return piece + 1;
	}
	moved = psample_alloc(memory, size);
	if (moved && old) {
		memcpy(moved, old, used);
		psample_free(memory, old);
	}
	return moved;
}

void *psample_array_add(struct psample_memory *memory,
			struct psample_array *array, size_t size,
			uint32_t count)
{
	uint64_t needed = (uint64_t)array->count + count;
	size_t used = array->count * size;
	char *items = (char *)array->items;

	if (needed > array->capacity || !items) {
		uint64_t capacity = needed + needed / 2 + 4;

		if (capacity > UINT32_MAX || capacity * size > SIZE_MAX / 2)
			return NULL;
		items = (char *)psample_enlarge(memory, items, used,
						(size_t)capacity * size);
		if (!items)
			return NULL;
		array->items = items;
		array->capacity = (uint32_t)capacity;
	}
	array->count = (uint32_t)needed;
	return memset(items + used, 0, count * size);
}

int psample_array_append(struct psample_memory *memory,
			 struct psample_array *array, const void *items,
			 size_t size, uint32_t count)
{
	void *room = psample_array_add(memory, array, size, count);

	if (room)
		memcpy(room, items, size * count);
	return room != NULL;
}

void psample_array_free(struct psample_memory *memory,
			struct psample_array *array)
{
	psample_free(memory, array->items);
	memset(array, 0, sizeof(*array));
}
