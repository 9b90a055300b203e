/* The ring reader, on rings that the test fills. */
#include "lib/kernel/ring.h"

#include "../fuzz/seed.h"
#include "check.h"

enum {
	PAGE = 4096,
	SIZE = 512,
	HEAD = 1024 / 4 + PSAMPLE_BIG_ENDIAN
};

static union {
	uint64_t words[(PAGE + SIZE) / 8];
	uint32_t halves[(PAGE + SIZE) / 4];
} pages[2];
static struct psample_ring ring[2];
static struct psample_rings rings;
static struct psample_record record;
static uint64_t spare[SIZE / 8];

static void set_up(uint32_t position, uint32_t fields)
{
	memset(pages, 0, sizeof(pages));
	rings = (struct psample_rings){
		ring, 2, PAGE, SIZE, { fields, 2, 3 }, (uint8_t *)spare, 128
	};
	for (int i = 0; i < 2; i++) {
		ring[i] = (struct psample_ring){ .page = (uint8_t *)&pages[i] };
		ring[i].tail = ring[i].released = position;
		pages[i].halves[HEAD] = position;
	}
}

static uint64_t pair(uint32_t first, uint32_t second)
{
	const uint32_t halves[] = { first, second };
	uint64_t word;

	memcpy(&word, halves, 8);
	return word;
}

static uint64_t letters(const char text[8])
{
	uint64_t word;

	memcpy(&word, text, 8);
	return word;
}

static void put_words(int cpu, uint32_t type, uint16_t misc, uint64_t *words,
		      size_t size)
{
	const struct psample_record_head head = { type, misc, (uint16_t)size };
	uint32_t *position = &pages[cpu].halves[HEAD];

	memcpy(words, &head, 8);
	keep_seed(words, size);
	for (size_t i = 0; i < size / 8; i++, *position += 8)
		pages[cpu].words[(PAGE + *position % SIZE) / 8] = words[i];
}

#define PUT(cpu, type, misc, ...)                                              \
	put_words(cpu, PSAMPLE_RECORD_##type, misc,                            \
		  (uint64_t[]){ 0, __VA_ARGS__ },                              \
		  sizeof((uint64_t[]){ 0, __VA_ARGS__ }))

static int next(void)
{
	struct psample_ring *oldest = psample_rings_next(&rings);

	if (oldest)
		psample_ring_take(&rings, oldest, &record);
	return oldest != NULL;
}

static void records_wrap_at_every_place(void)
{
	/* The positions pass 2^32 as well. */
	for (uint32_t at = -SIZE; at; at += 8) {
		set_up(at, PSAMPLE_FIELDS_ALWAYS);
		PUT(0, SAMPLE, 2, 0x1234, pair(7, 8), 100);
		PUT(0, COMM, 0, pair(7, 9), letters("name\0\0\0"), pair(7, 8),
		    101);
		psample_rings_begin(&rings);
		CHECK(next() && record.ip == 0x1234 && record.tid == 8);
		CHECK(next() && record.tid == 9 && record.time == 101);
		CHECK_TEXT(record.comm, "name");
		CHECK(!next());
		CHECK_EQUAL(pages[0].halves[HEAD + 2], at + 72);
	}
}

static void cpus_merge_by_time(void)
{
	const int cpus[] = { 1, 0, 0, 1, 1, 0 };

	set_up(0, PSAMPLE_FIELDS_ALWAYS | PSAMPLE_FIELD_ID);
	for (uint64_t time = 0; time < 6; time++) {
		if (time % 2)
			PUT(cpus[time], SAMPLE, 2, 0, pair(1, 1), time,
			    50 - time);
		else
			PUT(cpus[time], FORK, 0, pair(2, 1), pair(3, 4), 0,
			    pair(1, 4), time, 50 - time);
	}
	psample_rings_begin(&rings);
	for (uint64_t time = 0; time < 6; time++)
		CHECK(next() && record.time == time && record.id == 50 - time);
	CHECK(!next());
}

static void room_is_not_given_back_while_a_record_is_in_use(void)
{
	set_up(0, PSAMPLE_FIELDS_ALWAYS);
	PUT(0, SAMPLE, 2, 0, 0, 1);
	psample_rings_begin(&rings);
	CHECK(next() && !pages[0].halves[HEAD + 2]);
	CHECK(!next() && !ring[0].was_full);
	for (int i = 0; i < 15; i++)
		PUT(0, SAMPLE, 2, 0, 0, 1);
	for (psample_rings_begin(&rings); next();)
		;
	CHECK(ring[0].was_full && !ring[1].was_full);
}

static void samples_with_stacks(void)
{
	set_up(0, PSAMPLE_FIELDS_ALWAYS | PSAMPLE_FIELD_PERIOD |
			  PSAMPLE_FIELD_CHAIN | PSAMPLE_FIELD_SNAPSHOT);
	PUT(0, SAMPLE, 1, 5, pair(1, 2), 9, 1000, 2, PSAMPLE_CHAIN_KERNEL, 5, 2,
	    11, 12, 16, 0xaa, 0xbb, 8);
	PUT(0, SAMPLE, 1, 5, pair(0, 0), 10, 1000, 0, 0, 0);
	psample_rings_begin(&rings);
	CHECK(next() && record.period == 1000 && record.chain_length == 2);
	CHECK(record.regs[1] == 12 && record.stack_room == 16 &&
	      record.stack_size == 8);
	CHECK(next() && record.type == PSAMPLE_RECORD_SAMPLE && !record.abi &&
	      !record.stack_size);
}

static void each_form_of_mapping(void)
{
	const uint64_t path = letters("/bin/x\0");

	set_up(0, PSAMPLE_FIELDS_ALWAYS);
	PUT(0, MMAP, 0, pair(1, 2), 0x1000, 0x2000, 0x30, path, pair(1, 2), 1);
	PUT(0, MMAP2, 0, pair(1, 2), 0x1000, 0x2000, 0x30, pair(8, 3), 77, 0, 0,
	    path, pair(1, 2), 2);
	PUT(0, MMAP2, PSAMPLE_MISC_BUILD_ID, pair(1, 2), 0x1000, 0x2000, 0x30,
	    letters("\4\0\0\0abcd"), 0, 0, 0, path, pair(1, 2), 3);
	psample_rings_begin(&rings);
	for (int i = 0; i < 3; i++) {
		CHECK(next() && record.type == PSAMPLE_RECORD_MMAP);
		CHECK(record.mmap.end == 0x3000 && record.mmap.offset == 0x30);
		CHECK_TEXT(record.mmap.path, "/bin/x");
		CHECK_EQUAL(record.mmap.inode, i == 1 ? 77 : 0);
		CHECK_EQUAL(record.mmap.build_id_size, i == 2 ? 4 : 0);
	}
	CHECK(record.mmap.build_id && !memcmp(record.mmap.build_id, "abcd", 4));
}

static void nonsense_counts_as_lost(void)
{
	set_up(0, PSAMPLE_FIELDS_ALWAYS | PSAMPLE_FIELD_CHAIN);
	PUT(0, SAMPLE, 2, 0, 0, 1, UINT64_MAX / 4);
	PUT(0, COMM, 0, 0, letters("no ending"), 0, 2);
	PUT(0, LOST, 0, 0, 832, 0, 3);
	pages[0].halves[HEAD] += 64;
	psample_rings_begin(&rings);
	for (int i = 0; i < 4; i++) {
		CHECK(next() && record.type == PSAMPLE_RECORD_LOST);
		CHECK_EQUAL(record.lost, i == 2 ? 832 : 1);
	}
	CHECK(!next());
}

int main(void)
{
	RUN(cpus_merge_by_time);
	RUN(samples_with_stacks);
	RUN(each_form_of_mapping);
	RUN(nonsense_counts_as_lost);
	RUN(room_is_not_given_back_while_a_record_is_in_use);
	RUN(records_wrap_at_every_place);
	return check_failures != 0;
}
