/* Tables, address spaces and the block allocator, against plain arrays. */
#include "lib/code/space.h"

#include "check.h"

static void a_table_adds_finds_and_removes(void)
{
	struct psample_memory memory = { 0 };
	struct psample_table table;
	char present[500] = { 0 };

	psample_table_init(&table, &memory, 8, 4);
	for (int i = 0; i < 50000; i++) {
		uint32_t key = (uint32_t)rand() % sizeof(present);
		uint32_t id = psample_table_find(&table, &key);

		CHECK_EQUAL(id != 0, present[key]);
		if (id)
			psample_table_remove(&table, id);
		else
			CHECK(psample_table_add(&table, &key));
		present[key] = !id;
	}
	psample_table_free(&table);
	CHECK_EQUAL(memory.used, 0);
}

enum {
	PAGES = 200
};

static void check_space(const struct psample_space *space,
			const uint64_t *offsets)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		const struct psample_mapping *at =
			psample_space_above(space, page);

		CHECK_EQUAL(at && at->start <= page ?
				    at->offset + page - at->start :
				    0,
			    offsets[page]);
	}
}

static void mappings_replace_what_they_overlap_but_not_in_a_fork(void)
{
	uint64_t offsets[PAGES] = { 0 }, forked_offsets[PAGES] = { 0 };
	struct psample_space *space = NULL, *forked = NULL;
	struct psample_memory memory = { 0 };

	for (uint64_t i = 1; i < 2000; i++) {
		uint64_t start = (uint64_t)rand() % (PAGES - 30);
		struct psample_mapping mapping = {
			start, start + (uint64_t)rand() % (i % 9 ? 4 : 30),
			i << 8, NULL, 0
		};

		CHECK(!psample_space_add(&space, &memory, &mapping));
		for (uint64_t page = start; page < mapping.end; page++)
			offsets[page] = mapping.offset + page - start;
		check_space(space, offsets);
		check_space(forked, forked_offsets);
		if (i % 50)
			continue;
		psample_space_drop(&forked, &memory);
		forked = psample_space_share(space);
		memcpy(forked_offsets, offsets, sizeof(offsets));
	}
	psample_space_drop(&space, &memory);
	psample_space_drop(&forked, &memory);
	CHECK_EQUAL(memory.used, 0);
}

static void a_block_is_shared_out_and_comes_back_whole(void)
{
	static char block[20000];
	struct psample_memory memory = { .limit = sizeof(block) };
	unsigned char *pieces[64] = { 0 };
	size_t sizes[64] = { 0 };

	psample_memory_use_block(&memory, block + 3, sizeof(block) - 3);
	for (int i = 0; i < 20064; i++) {
		int which = i < 20000 ? rand() % 64 : i - 20000;

		for (size_t at = 0; pieces[which] && at < sizes[which]; at++)
			CHECK_EQUAL(pieces[which][at], which);
		psample_free(&memory, pieces[which]);
		sizes[which] = (size_t)rand() % 700;
		pieces[which] =
			i < 20000 ? psample_alloc(&memory, sizes[which]) : NULL;
		if (pieces[which])
			memset(pieces[which], which, sizes[which]);
	}
	CHECK(psample_alloc(&memory, sizeof(block) - 100));
}

int main(void)
{
	RUN(a_table_adds_finds_and_removes);
	RUN(mappings_replace_what_they_overlap_but_not_in_a_fork);
	RUN(a_block_is_shared_out_and_comes_back_whole);
	return check_failures != 0;
}
