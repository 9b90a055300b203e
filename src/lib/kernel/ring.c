#include "ring.h"

enum {
	PSAMPLE_HEAD_OFFSET = 1024 + 4 * PSAMPLE_BIG_ENDIAN,
	PSAMPLE_TAIL_OFFSET = PSAMPLE_HEAD_OFFSET + 8
};

static uint32_t psample_ring_head(const struct psample_ring *ring)
{
	return __atomic_load_n(
		(uint32_t *)(void *)(ring->page + PSAMPLE_HEAD_OFFSET),
		__ATOMIC_ACQUIRE);
}

static void psample_ring_release(struct psample_ring *ring)
{
	ring->released = ring->tail;
	__atomic_store_n((uint32_t *)(void *)(ring->page + PSAMPLE_TAIL_OFFSET),
			 ring->tail, __ATOMIC_RELEASE);
}

/* Records are made of 8-byte words, and no word wraps around. */
static const uint8_t *psample_ring_at(const struct psample_rings *rings,
				      const struct psample_ring *ring,
				      uint32_t offset)
{
	return ring->page + rings->page_size +
	       ((ring->tail + offset) & (rings->size - 8));
}

static void psample_ring_peek(const struct psample_rings *rings,
			      struct psample_ring *ring)
{
	struct psample_record_head head;

	if (ring->tail == ring->head)
		return;
	memcpy(&head, psample_ring_at(rings, ring, 0), sizeof(head));
	memcpy(&ring->time,
	       psample_ring_at(rings, ring,
			       psample_time_offset(&rings->layout, head)),
	       sizeof(ring->time));
}

/*
 * Each head is loaded twice. Whatever led to a record of the first round, such
 * as a mapping made on another CPU, is in its ring by the second.
 */
void psample_rings_begin(struct psample_rings *rings)
{
	struct psample_ring *ring, *end = rings->ring + rings->count;

	for (ring = rings->ring; ring < end; ring++)
		ring->goal = psample_ring_head(ring);
	for (ring = rings->ring; ring < end; ring++) {
		ring->head = psample_ring_head(ring);
		psample_ring_peek(rings, ring);
	}
}

struct psample_ring *psample_rings_next(struct psample_rings *rings)
{
	struct psample_ring *ring, *oldest = NULL;
	int due = 0;

	for (ring = rings->ring; ring < rings->ring + rings->count; ring++) {
		uint32_t taken = ring->tail - ring->released;

		/*
		 * In batches, since the kernel writes to the same cache line.
		 */
		if (taken >= rings->size / 8 ||
		    (taken && ring->tail == ring->head)) {
			uint32_t before = ring->released;

			psample_ring_release(ring);
			ring->was_full |= psample_ring_head(ring) - before +
						  rings->spare_size >=
					  rings->size;
		}
		if (ring->tail == ring->head)
			continue;
		due |= (int32_t)(ring->goal - ring->tail) > 0;
		if (!oldest || ring->time < oldest->time)
			oldest = ring;
	}
	return due ? oldest : NULL;
}

void psample_ring_take(struct psample_rings *rings, struct psample_ring *ring,
		       struct psample_record *record)
{
	const uint8_t *bytes = psample_ring_at(rings, ring, 0);
	uint32_t to_end = rings->size - (ring->tail & (rings->size - 8));
	uint32_t size = ring->head - ring->tail;
	struct psample_record_head head;

	memcpy(&head, bytes, sizeof(head));
	if (!head.size || head.size % 8 || head.size > size ||
	    size > rings->size)
		bytes = NULL;
	else
		size = head.size;
	if (size > to_end && size > rings->spare_size)
		bytes = NULL;
	if (bytes && size > to_end) {
		memcpy(rings->spare, bytes, to_end);
		memcpy(rings->spare + to_end, ring->page + rings->page_size,
		       size - to_end);
		bytes = rings->spare;
	}
	if (!bytes ||
	    psample_record_parse(record, &rings->layout, bytes, size)) {
		record->type = PSAMPLE_RECORD_LOST;
		record->lost = 1;
		record->time = 0;
	}
	ring->tail += size;
	psample_ring_peek(rings, ring);
}
