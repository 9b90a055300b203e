/*
 * Ring records, under each layout and across the ring's end.
 *
 * Seeds: make test T=unit/ring
 * Options: -max_len=1024
 */
#include "lib/kernel/ring.h"

enum {
	PAGE = 2048,
	SIZE = 1024
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void touch(const struct psample_record *record)
{
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		psample_crc32(0, record->chain, record->chain_length * 8);
		psample_crc32(0, record->regs, record->abi ? 16 : 0);
		psample_crc32(0, record->stack, record->stack_size);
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
	const uint32_t start = SIZE - 64, head = start + (size & ~7u);
	uint8_t *page = calloc(1, PAGE + SIZE), *spare = malloc(SIZE / 2);

	for (size_t i = 0; i < size; i++)
		page[PAGE + (start + i) % SIZE] = data[i];
	memcpy(page + 1024, &head, 4);
	for (uint32_t choice = 0; choice < 16; choice++) {
		struct psample_ring ring = { .page = page,
					     .tail = start,
					     .released = start };
		struct psample_rings rings = { &ring,
					       1,
					       PAGE,
					       SIZE,
					       { PSAMPLE_FIELDS_ALWAYS, 2, 3 },
					       spare,
					       SIZE / 2 };
		struct psample_record record = { 0 };

		rings.layout.fields |=
			(choice & 1 ? PSAMPLE_FIELD_CHAIN : 0) |
			(choice & 2 ? PSAMPLE_FIELD_ID : 0) |
			(choice & 4 ? PSAMPLE_FIELD_PERIOD : 0) |
			(choice & 8 ? PSAMPLE_FIELD_SNAPSHOT : 0);
		for (psample_rings_begin(&rings); psample_rings_next(&rings);) {
			psample_ring_take(&rings, &ring, &record);
			touch(&record);
		}
		if (ring.tail != head)
			abort();
	}
	free(page);
	free(spare);
	return 0;
}
