/*
 * Reads a capture, writes each view of it, and checks that the counts add up.
 * Checksums are mended first, so that mutations reach the payloads.
 *
 * Seeds: make test T='test_(report|weights).py:test_random'
 * Options: -max_len=8192
 */
#include <fcntl.h>
#include <unistd.h>

#include "cli/read/capture.h"
#include "cli/read/select.h"
#include "cli/views/rows.h"
#include "cli/views/views.h"

static void mend_checksums(uint8_t *data, size_t size)
{
	for (size_t at = 0; at + PSAMPLE_CHUNK_HEAD <= size;) {
		size_t length = PSAMPLE_CHUNK_HEAD + data[at + 4] +
				256 * (size_t)data[at + 5];
		uint32_t checksum;

		if (memcmp(data + at, PSAMPLE_MAGIC, 3) ||
		    at + length + PSAMPLE_CHUNK_TAIL > size) {
			at++;
			continue;
		}
		checksum = psample_crc32(0, data + at, length);
		at += length;
		for (int i = 0; i < PSAMPLE_CHUNK_TAIL; i++)
			data[at++] = (uint8_t)(checksum >> 8 * i);
	}
}

static void check_sums(struct profile *profile)
{
	const struct view view = { .profile = profile };
	uint64_t all = 0, recorded = profile->event->recorded;
	struct rows rows;

	make_rows(&rows, &view, 1 << BY_TID | 1 << BY_FUNCTION);
	FOR_EACH_IN(const struct row, row, &rows.shown) {
		all += sum(row->self.weights);
		if (sum(row->self.weights) > sum(row->total.weights) ||
		    sum(row->total.weights) > recorded)
			abort();
	}
	if (all != recorded)
		abort();
	free_rows(&rows, &view);
}

static void show(struct profile *profile, size_t choice)
{
	static void (*const views[])(const struct view *view) = {
		show_text, show_tree,  show_json, show_folded,
		show_svg,  show_pprof, show_perf
	};
	struct output out = { .fd = open("/dev/null", O_WRONLY),
			      .columns = choice % 100 };
	struct view view = { .profile = profile,
			     .out = &out,
			     .bottom_up = choice & 1,
			     .every_event = choice & 2 };

	choice %= PSAMPLE_COUNT(views);
	if (views[choice] != show_perf || profile->recorded < 10000)
		views[choice](&view);
	close(out.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *copy = malloc(size + 1);
	struct chunks chunks = { .at = copy, .end = copy + size };
	struct profile profile;

	mend_checksums(memcpy(copy, data, size), size);
	profile_init(&profile);
	if (!profile_read(&profile, &chunks, "")) {
		profile_select(&profile,
			       &(struct filter){ .for_people = size & 1 });
		check_sums(&profile);
		show(&profile, psample_crc32(0, data, size));
	}
	profile_free(&profile);
	free(copy);
	return 0;
}
