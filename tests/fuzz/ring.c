/*
 * Ring records, with and without stack copies, and across the ring's end.
 *
 * Seeds: make test T=unit/ring
 * Options: -max_len=1024
 */
#include "lib/stacks/stacks.h"

enum {
	PAGE = 2048,
	SIZE = 1024
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void touch(const struct psample_record *record)
{
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		const struct psample_raw_stack *stack = record->stack;

		if (stack)
			psample_crc32(0, stack->chain, stack->chain_length * 8);
		if (stack && stack->snapshot.word)
			psample_crc32(0, stack->snapshot.stack,
				      stack->snapshot.stack_size);
	} else if (record->type == PSAMPLE_RECORD_MMAP) {
		psample_crc32(0, record->mmap.path, strlen(record->mmap.path));
		psample_crc32(0, record->mmap.build_id,
			      record->mmap.build_id_size);
	} else if (record->type == PSAMPLE_RECORD_COMM) {
		psample_crc32(0, record->comm, strlen(record->comm));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint32_t start = SIZE - 64, head = start + (size & ~3u);
	uint8_t *page = calloc(1, PAGE + SIZE), *spare = malloc(SIZE / 2);
	struct psample_ring ring = { .page = page,
				     .tail = start,
				     .released = start };
	struct psample_rings rings = { &ring, 1, PAGE, SIZE, spare, SIZE / 2 };
	struct psample_setup setup = { .stages = NULL };

	for (size_t i = 0; i < size; i++)
		page[PAGE + (start + i) % SIZE] = data[i];
	memcpy(page + 1024, &head, 4);
	psample_add_unpacker(&setup, size % 2 ? 3 : 0);
	for (psample_rings_begin(&rings); psample_rings_next(&rings);) {
		struct psample_record record = { 0 };

		psample_ring_take(&rings, &ring, &record);
		if (record.type == PSAMPLE_RECORD_SAMPLE)
			psample_push(setup.stages, &record);
		touch(&record);
	}
	if (ring.tail != head)
		abort();
	psample_free(&setup.memory, setup.stages);
	free(page);
	free(spare);
	return 0;
}
