/* A real capture, cut at every byte and with every bit flipped. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"
#include "cli/read/capture.h"
#include "cli/read/select.h"
#include "cli/views/views.h"

static uint8_t capture[16384];
static size_t capture_size;

struct outcome {
	bool refused, damaged;
	uint32_t nr_warnings;
	uint64_t counted;
};

static struct outcome read_bytes(size_t size)
{
	uint8_t *copy = memcpy(malloc(size + !size), capture, size);
	struct chunks chunks = { .at = copy, .end = copy + size };
	struct outcome outcome = { 0 };
	struct profile profile;

	profile_init(&profile);
	outcome.refused = profile_read(&profile, &chunks, "");
	if (!outcome.refused) {
		struct output out = { .fd = open("/dev/null", O_WRONLY) };

		outcome.damaged = profile.damaged;
		for (uint32_t i = 0; i < profile.nr_warnings; i++)
			outcome.nr_warnings += !strncmp(profile.warnings[i],
							"the capture", 11);
		profile_select(&profile, &(struct filter){ 0 });
		outcome.counted = all_in(profile.event->selected.counts);
		show_text(&(struct view){ .profile = &profile, .out = &out });
		close(out.fd);
	}
	profile_free(&profile);
	free(copy);
	return outcome;
}

static void test_whole(void)
{
	struct outcome whole = read_bytes(capture_size);

	CHECK(!whole.refused && !whole.damaged && !whole.nr_warnings);
	CHECK(whole.counted > 0);
}

static void test_every_cut_is_stated(void)
{
	uint64_t counted = 0;

	for (size_t size = 0; size < capture_size && !check_failures; size++) {
		struct outcome cut = read_bytes(size);

		CHECK(cut.refused ? !counted : cut.damaged && cut.nr_warnings);
		CHECK(cut.counted >= counted);
		counted = cut.counted;
	}
	CHECK_EQUAL(counted, read_bytes(capture_size).counted);
}

static void test_every_flip_is_stated(void)
{
	uint64_t all = read_bytes(capture_size).counted;

	for (size_t bit = 0; bit < 8 * capture_size && !check_failures; bit++) {
		struct outcome flip;

		capture[bit / 8] ^= 1 << bit % 8;
		flip = read_bytes(capture_size);
		capture[bit / 8] ^= 1 << bit % 8;
		CHECK(!flip.refused && flip.damaged && flip.nr_warnings);
		/*
		 * The capture has several slices, and a flip takes at most
		 * one.
		 */
		CHECK(flip.counted > 0 && flip.counted <= all);
	}
}

int main(void)
{
	FILE *file = fopen("tests/fixtures/version1.data", "rb");

	if (!file)
		return 1;
	capture_size = fread(capture, 1, sizeof(capture), file);
	fclose(file);
	RUN(test_whole);
	RUN(test_every_cut_is_stated);
	RUN(test_every_flip_is_stated);
	return check_failures != 0;
}
