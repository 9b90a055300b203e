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

/* If the largest record did not fit, the kernel may have dropped some. */
static void psample_ring_release(const struct psample_rings *rings,
				 struct psample_ring *ring)
{
	uint32_t before = ring->released, head;

	ring->released = ring->tail;
	__atomic_store_n((uint32_t *)(void *)(ring->page + PSAMPLE_TAIL_OFFSET),
			 ring->tail, __ATOMIC_RELEASE);
	head = psample_ring_head(ring);
	if (head - before + PSAMPLE_LONGEST_RECORD >= rings->size)
		ring->was_crammed = 1;
	if (head - before + rings->spare_size >= rings->size &&
	    !ring->overflow_ahead) {
		ring->overflow = head;
		ring->overflow_ahead = ring->was_full = 1;
	}
}

/* Copies two words of the record at the tail, which may wrap between them. */
static void psample_ring_load(const struct psample_rings *rings,
			      const struct psample_ring *ring, uint32_t offset,
			      void *bytes)
{
	const uint32_t *words =
		(const uint32_t *)(void *)(ring->page + rings->page_size);
	uint32_t at = ring->tail + offset, mask = rings->size - 1;
	const uint32_t pair[] = { words[(at & mask) / 4],
				  words[((at + 4) & mask) / 4] };

	memcpy(bytes, pair, sizeof(pair));
}

static void psample_ring_peek(const struct psample_rings *rings,
			      struct psample_ring *ring)
{
	if (ring->tail == ring->head)
		return;
	psample_ring_load(rings, ring, 0, &ring->header);
	psample_ring_load(rings, ring, psample_time_offset(ring->header),
			  &ring->time);
	/* Its end and the next one's start may be in another CPU's cache. */
	__builtin_prefetch(
		ring->page + rings->page_size +
		((ring->tail + ring->header.size) & (rings->size - 1)));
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

		/* In batches, since the kernel writes to that cache line. */
		if (taken >= rings->size / 8 ||
		    (taken && ring->tail == ring->head))
			psample_ring_release(rings, ring);
		if (ring->overflow_ahead && ring->tail == ring->overflow)
			return ring;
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
	uint32_t at = ring->tail & (rings->size - 1), size = ring->header.size;
	uint32_t filled = ring->head - ring->tail;
	const uint8_t *bytes = ring->page + rings->page_size + at;
	int readable = 1;

	record->type = PSAMPLE_RECORD_LOST;
	record->time = ring->time;
	record->cpu = (int)(ring - rings->ring);
	record->only_samples = !ring->was_crammed;
	if (ring->overflow_ahead && ring->tail == ring->overflow) {
		ring->overflow_ahead = 0;
		return;
	}
	/* A 32-bit kernel's copy of a stack can leave a size of 8n + 4. */
	if (!size || size % 4 || size > filled || filled > rings->size) {
		readable = 0;
		size = filled;
		ring->overflow_ahead = 0;
	} else if (size > rings->size - at || at % 8) {
		uint32_t first = PSAMPLE_MIN(size, rings->size - at);

		readable = size <= rings->spare_size;
		if (readable) {
			memcpy(rings->spare, bytes, first);
			memcpy(rings->spare + first, bytes - at, size - first);
		}
		bytes = rings->spare;
	}
	if (!readable || psample_record_parse(record, bytes, size)) {
		record->type = PSAMPLE_RECORD_LOST;
		record->count = 1;
		record->only_samples = 0;
	}
	ring->tail += size;
	psample_ring_peek(rings, ring);
}
