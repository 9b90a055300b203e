/* The ring reader, on rings that the test fills. */
#include "lib/kernel/ring.h"

#include "../fuzz/seed.h"
#include "check.h"

enum {
	PAGE = 4096,
	SIZE = 512,
	LARGE = 16384,
	HEAD = 1024 / 4 + PSAMPLE_BIG_ENDIAN
};

static union {
	uint64_t words[(PAGE + LARGE) / 8];
	uint32_t halves[(PAGE + LARGE) / 4];
} pages[2];
static struct psample_ring ring[2];
static struct psample_rings rings;
static struct psample_record record;
static uint64_t spare[SIZE / 8];

static void set_up(uint32_t position)
{
	memset(pages, 0, sizeof(pages));
	rings = (struct psample_rings){ ring, 2, PAGE, SIZE, (uint8_t *)spare,
					128 };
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
	const struct psample_perf_event_header head = { type, misc,
							(uint16_t)size };
	uint32_t *position = &pages[cpu].halves[HEAD];

	memcpy(words, &head, 8);
	keep_seed(words, size);
	for (size_t i = 0; i < size; i += 4, *position += 4)
		memcpy(&pages[cpu].halves[(PAGE + *position % rings.size) / 4],
		       (char *)words + i, 4);
}

#define PUT(cpu, type, misc, ...)                                              \
	put_words(cpu, PSAMPLE_PERF_RECORD_##type, misc,                       \
		  (uint64_t[]){ 0, __VA_ARGS__ },                              \
		  sizeof((uint64_t[]){ 0, __VA_ARGS__ }))

static int next(void)
{
	struct psample_ring *oldest = psample_rings_next(&rings);

	memset(&record, 0, sizeof(record));
	if (oldest)
		psample_ring_take(&rings, oldest, &record);
	return oldest != NULL;
}

static void records_wrap_at_every_place(void)
{
	/* The positions pass 2^32 as well. */
	for (uint32_t at = -SIZE; at; at += 4) {
		set_up(at);
		PUT(0, SAMPLE, 2, 0x1234, pair(7, 8), 100, 1);
		PUT(0, COMM, 0, pair(7, 9), letters("name\0\0\0"), pair(7, 8),
		    101, 1);
		psample_rings_begin(&rings);
		CHECK(next() && record.ip == 0x1234 && record.tid == 8);
		CHECK(next() && record.tid == 9 && record.time == 101);
		CHECK_TEXT(record.comm, "name");
		CHECK(!next());
		CHECK_EQUAL(pages[0].halves[HEAD + 2], at + 88);
	}
}

/* As a 32-bit kernel writes it when a stack ends at the top of memory. */
static void a_record_may_end_between_words(void)
{
	set_up(0);
	put_words(0, PSAMPLE_PERF_RECORD_SAMPLE, 2,
		  (uint64_t[]){ 0, 5, pair(1, 1), 1, 1, 0 }, 44);
	PUT(0, SAMPLE, 2, 6, pair(1, 1), 2, 1);
	psample_rings_begin(&rings);
	CHECK(next() && record.ip == 5 && record.rest_size == 4);
	CHECK(next() && record.ip == 6 && record.time == 2);
	CHECK(!next());
}

static void cpus_merge_by_time(void)
{
	const int cpus[] = { 1, 0, 0, 1, 1, 0 };

	set_up(0);
	for (uint64_t time = 0; time < 6; time++) {
		if (time % 2)
			PUT(cpus[time], SAMPLE, 2, 0, pair(1, 1), time,
			    50 - time);
		else
			PUT(cpus[time], FORK, 0, pair(2, 1), pair(3, 4), 0,
			    pair(1, 4), time, 50 - time);
	}
	psample_rings_begin(&rings);
	for (uint64_t time = 0; time < 6; time++) {
		CHECK(next() && record.time == time && record.id == 50 - time);
		CHECK_EQUAL(record.cpu, cpus[time]);
	}
	CHECK(!next());
}

static void room_is_not_given_back_while_a_record_is_in_use(void)
{
	set_up(0);
	PUT(0, SAMPLE, 2, 0, 0, 1, 1);
	psample_rings_begin(&rings);
	CHECK(next() && !pages[0].halves[HEAD + 2]);
	CHECK(!next() && !ring[0].was_full);
}

static void an_overflow_is_told_where_it_happened(void)
{
	set_up(0);
	for (int i = 0; i < 12; i++)
		PUT(0, SAMPLE, 2, 0, 0, i, 1);
	psample_rings_begin(&rings);
	for (int i = 0; i < 12; i++)
		CHECK(next() && record.type == PSAMPLE_RECORD_SAMPLE);
	CHECK(next() && record.type == PSAMPLE_RECORD_LOST && !record.count);
	CHECK(!next() && ring[0].was_full && !ring[1].was_full);
}

static void a_ring_with_room_for_a_mapping_lost_only_samples(void)
{
	for (unsigned room = 4000; room <= 5000; room += 1000) {
		unsigned losses = 0;

		set_up(0);
		rings.size = LARGE;
		rings.spare_size = 8192;
		while (pages[0].halves[HEAD] < LARGE - room)
			PUT(0, SAMPLE, 2, 0, 0, 1, 1);
		PUT(0, LOST, 0, 0, 7, 0, 2, 1);
		psample_rings_begin(&rings);
		while (next()) {
			if (record.type != PSAMPLE_RECORD_LOST)
				continue;
			CHECK_EQUAL(record.only_samples, room == 5000);
			losses++;
		}
		CHECK_EQUAL(losses, 2);
	}
}

static void each_form_of_mapping(void)
{
	const uint64_t path = letters("/bin/x\0");

	set_up(0);
	PUT(0, MMAP, 0, pair(1, 2), 0x1000, 0x2000, 0x30, path, pair(1, 2), 1,
	    1);
	PUT(0, MMAP2, 0, pair(1, 2), 0x1000, 0x2000, 0x30, pair(8, 3), 77, 0, 0,
	    path, pair(1, 2), 2, 1);
	PUT(0, MMAP2, PSAMPLE_PERF_RECORD_MISC_MMAP_BUILD_ID, pair(1, 2),
	    0x1000, 0x2000, 0x30, letters("\4\0\0\0abcd"), 0, 0, 0, path,
	    pair(1, 2), 3, 1);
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
	set_up(0);
	PUT(0, SAMPLE, 2, 0, 0, 1);
	PUT(0, COMM, 0, 0, letters("no ending"), 0, 2, 1);
	PUT(0, LOST, 0, 0, 832, 0, 3, 1);
	pages[0].halves[HEAD] += 64;
	psample_rings_begin(&rings);
	for (int i = 0; i < 4; i++) {
		CHECK(next() && record.type == PSAMPLE_RECORD_LOST);
		CHECK_EQUAL(record.count, i == 2 ? 832 : 1);
	}
	CHECK(!next());
}

int main(void)
{
	RUN(cpus_merge_by_time);
	RUN(each_form_of_mapping);
	RUN(nonsense_counts_as_lost);
	RUN(a_record_may_end_between_words);
	RUN(room_is_not_given_back_while_a_record_is_in_use);
	RUN(an_overflow_is_told_where_it_happened);
	RUN(a_ring_with_room_for_a_mapping_lost_only_samples);
	RUN(records_wrap_at_every_place);
	return check_failures != 0;
}
