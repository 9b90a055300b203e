#include "space.h"

/*
 * The mappings follow, in order. The spare room lies where the last one was
 * added, so that thousands of neighbours can be added without moving the rest.
 */
struct psample_space {
	uint32_t users, capacity;
	uint32_t gap, gap_end;
};

static struct psample_mapping *
psample_mappings(const struct psample_space *space)
{
	return (struct psample_mapping *)(uintptr_t)(space + 1);
}

/* The index of the first mapping that ends above @address, or the capacity. */
static uint32_t psample_space_search(const struct psample_space *space,
				     uint64_t address)
{
	const struct psample_mapping *mappings = psample_mappings(space);
	uint32_t low = 0, high = space->gap;

	if (!high || mappings[high - 1].end <= address) {
		low = space->gap_end;
		high = space->capacity;
	}
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct psample_mapping *
psample_space_above(const struct psample_space *space, uint64_t address)
{
	uint32_t index;

	if (!space)
		return NULL;
	index = psample_space_search(space, address);
	return index < space->capacity ? psample_mappings(space) + index : NULL;
}

const struct psample_mapping *
psample_mapping_at(const struct psample_space *space, uint64_t address)
{
	const struct psample_mapping *mapping =
		psample_space_above(space, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

/* Makes *@space ours alone, with room for two more mappings. */
static int psample_space_own(struct psample_space **space,
			     struct psample_memory *memory)
{
	const size_t size = sizeof(struct psample_mapping);
	struct psample_space *old = *space, *own;
	uint32_t below = old ? old->gap : 0;
	uint32_t above = old ? old->capacity - old->gap_end : 0;
	uint32_t capacity = below + above + (below + above) / 2 + 6;

	if (old && old->users == 1 && old->gap_end - old->gap >= 2)
		return 0;
	own = (struct psample_space *)psample_alloc(
		memory, sizeof(*own) + capacity * size);
	if (!own)
		return -ENOMEM;
	own->users = 1;
	own->capacity = capacity;
	own->gap = below;
	own->gap_end = capacity - above;
	if (old) {
		memcpy(psample_mappings(own), psample_mappings(old),
		       below * size);
		memcpy(psample_mappings(own) + own->gap_end,
		       psample_mappings(old) + old->gap_end, above * size);
	}
	psample_space_drop(space, memory);
	*space = own;
	return 0;
}

int psample_space_add(struct psample_space **owner,
		      struct psample_memory *memory,
		      const struct psample_mapping *mapping)
{
	struct psample_mapping *mappings, *next, *end;
	struct psample_space *space;
	uint32_t index;

	if (mapping->end <= mapping->start)
		return 0;
	if (psample_space_own(owner, memory))
		return -ENOMEM;
	space = *owner;
	mappings = psample_mappings(space);
	index = psample_space_search(space, mapping->start);
	while (space->gap > index)
		mappings[--space->gap_end] = mappings[--space->gap];
	while (space->gap_end < index)
		mappings[space->gap++] = mappings[space->gap_end++];

	next = mappings + space->gap_end;
	end = mappings + space->capacity;
	if (next < end && next->start < mapping->start) {
		mappings[space->gap] = *next;
		mappings[space->gap++].end = mapping->start;
	}
	mappings[space->gap++] = *mapping;
	for (; next < end && next->end <= mapping->end; next++)
		space->gap_end++;
	if (next < end && next->start < mapping->end) {
		next->offset += mapping->end - next->start;
		next->start = mapping->end;
	}
	return 0;
}

struct psample_space *psample_space_share(struct psample_space *space)
{
	if (space)
		space->users++;
	return space;
}

void psample_space_drop(struct psample_space **space,
			struct psample_memory *memory)
{
	if (*space && !--(*space)->users)
		psample_free(memory, *space);
	*space = NULL;
}
