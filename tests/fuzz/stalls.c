/*
 * Reads waits and spans, and writes the stalls and both charts. The input is
 * chunks without their magic, numbers or checksum: a kind, a length, a payload.
 *
 * Seeds: python3 -B tests/command/histories.py
 * Options: -max_len=8192
 */
#include <fcntl.h>
#include <unistd.h>

#include "cli/read/capture.h"
#include "cli/stalls/stalls.h"

/* Returns the capture's size. */
static size_t frame_chunks(uint8_t *capture, const uint8_t *data, size_t size)
{
	uint8_t *at = capture;

	for (size_t taken = 0, number = 0; taken + 3 <= size; number++) {
		size_t length = data[taken + 1] + 256 * (size_t)data[taken + 2];
		uint32_t checksum;

		length = PSAMPLE_MIN(length, size - taken - 3);
		memcpy(at,
		       (uint8_t[]){ 0x89, 'P', 'S', data[taken],
				    (uint8_t)length, (uint8_t)(length >> 8),
				    (uint8_t)number, (uint8_t)(number >> 8), 0,
				    0 },
		       PSAMPLE_CHUNK_HEAD);
		memcpy(at + PSAMPLE_CHUNK_HEAD, data + taken + 3, length);
		checksum = psample_crc32(0, at, PSAMPLE_CHUNK_HEAD + length);
		at += PSAMPLE_CHUNK_HEAD + length;
		for (int i = 0; i < PSAMPLE_CHUNK_TAIL; i++)
			*at++ = (uint8_t)(checksum >> 8 * i);
		taken += 3 + length;
	}
	return (size_t)(at - capture);
}

static void show(struct stalls *stalls)
{
	struct output out = { .fd = open("/dev/null", O_WRONLY) };
	const struct view view = { .profile = stalls->history.profile,
				   .out = &out };

	stalls->extension.analyse(&stalls->extension);
	show_stalls_text(&stalls->extension, &view);
	show_stalls_json(&stalls->extension, &view);
	show_trace(&view);
	show_timeline(&view);
	close(out.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *capture = malloc(5 * size + 1);
	struct chunks chunks = { .at = capture,
				 .end = capture +
					frame_chunks(capture, data, size) };
	const struct filter filter = { .for_people = size & 1 };
	struct profile profile;
	struct stalls *stalls;

	profile_init(&profile);
	profile.from = size & 2 ? 50000 : 0;
	read_stalls(&profile, &filter, false, size & 4 ? 1000 : 0);
	stalls = (struct stalls *)profile.extensions;
	if (!profile_read(&profile, &chunks, "") &&
	    !stalls->history.several_runs) {
		profile_select(&profile, &filter);
		show(stalls);
	}
	profile_free(&profile);
	free(capture);
	return 0;
}
