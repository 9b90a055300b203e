/* The pieces that take the place of musl's in the boards' binaries. */
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

#define malloc board_malloc
#define calloc board_calloc
#define realloc board_realloc
#define free board_free
#define getenv board_getenv
#define strchrnul board_strchrnul
#define strchr board_strchr
#define strstr board_strstr
#define strncmp board_strncmp
#define strspn board_strspn
#define strcspn board_strcspn
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "../../boards/libc/malloc.c"
#include "../../boards/libc/search.c"
/* NOLINTEND(bugprone-suspicious-include) */

static int all_are(const unsigned char *bytes, size_t size, unsigned value)
{
	while (size && bytes[size - 1] == value)
		size--;
	return !size;
}

/* Each slot is filled with its own number, so that any overlap shows. */
static void blocks_keep_their_contents(void)
{
	unsigned char *blocks[64] = { 0 };
	size_t sizes[64] = { 0 };
	uint32_t state = 1;

	for (int i = 0; i < 20000; i++) {
		unsigned slot = (state = state * 1664525 + 1013904223) >> 26;
		size_t size = (state >> 8) % (i % 2 ? 100 : 3 * LARGEST_SMALL);
		size_t kept = size < sizes[slot] ? size : sizes[slot];

		CHECK(all_are(blocks[slot], sizes[slot], slot));
		if (i % 3) {
			blocks[slot] = realloc(blocks[slot], size);
			CHECK(all_are(blocks[slot], kept, slot));
		} else {
			free(blocks[slot]);
			blocks[slot] = calloc(size, 1);
			CHECK(all_are(blocks[slot], size, 0));
		}
		CHECK_EQUAL((uintptr_t)blocks[slot] % 16, 0);
		memset(blocks[slot], (int)slot, sizes[slot] = size);
	}
}

static void freed_blocks_are_used_again(void)
{
	void *first = malloc(40);

	free(first);
	CHECK(malloc(33) == first);
}

static void impossible_sizes_fail(void)
{
	char *block = malloc(100000);

	CHECK(!malloc(SIZE_MAX) && !malloc(SIZE_MAX - GRAIN));
	CHECK(!calloc(SIZE_MAX / 2 + 2, 2));
	block[99999] = 'x';
	CHECK(!realloc(block, SIZE_MAX) && block[99999] == 'x');
}

static void words_are_found(void)
{
	CHECK_TEXT(strstr("_stetext", "text"), "text");
	CHECK_TEXT(strstr("abc", ""), "abc");
	CHECK(!strstr("_stex", "text") && !strstr("", "a"));
	CHECK(!strncmp("cpu0", "cpu1", 3) && !strncmp("cpu", "cpu", 9));
	CHECK(strncmp("cp", "cpu", 3) < 0 && strncmp("\xe9", "e", 1) > 0);
	CHECK_EQUAL(strspn("kup/u", "ukp"), 3);
	CHECK_EQUAL(strspn("uu", "ukp"), 2);
	CHECK_EQUAL(strcspn("cycles:u,cs", ",/:"), 6);
	CHECK_EQUAL(strcspn("cycles", ",/:"), 6);
}

static void letters_are_found(void)
{
	CHECK_TEXT(strchr("a,b,c", ','), ",b,c");
	CHECK_TEXT(strchr("a\xe9", 0xe9), "\xe9");
	CHECK_TEXT(strchr("abc", '\0'), "");
	CHECK_TEXT(strchrnul("abc", ','), "");
	CHECK(!strchr("abc", ','));
}

static void a_variable_is_found_by_its_whole_name(void)
{
	setenv("BOARD_LIBC_X", "a=b", 1);
	CHECK_TEXT(getenv("BOARD_LIBC_X"), "a=b");
	CHECK(!getenv("BOARD_LIBC") && !getenv("BOARD_LIBC_XY"));
}

int main(void)
{
	RUN(blocks_keep_their_contents);
	RUN(freed_blocks_are_used_again);
	RUN(impossible_sizes_fail);
	RUN(words_are_found);
	RUN(letters_are_found);
	RUN(a_variable_is_found_by_its_whole_name);
	return check_failures != 0;
}
