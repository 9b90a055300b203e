/*
 * Terminal logs. The input is read as it is, and then as the fields of lines
 * with good checksums, which mutation alone would never reach.
 *
 * Seeds: make test T=unit/console
 */
#include "cli/read/console_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_and_free(int error, struct console_capture *capture)
{
	if (!error)
		psample_crc32(0, capture->data, capture->size);
	free(capture->data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct console_capture capture;
	struct console_log log;

	check_and_free(console_log_read(data, size, 0, &capture), &capture);

	console_log_init(&log);
	for (; size >= 6; data += 6, size -= 6) {
		struct console_line line = {
			.number = data[0] + (data[1] >> 6) * 3333000u,
			.id = data[1] & 1,
			.group_bytes = (uint16_t)(data[2] | data[3] % 32 << 8),
			.kind = ":::.abcdefghijklm"[data[4] % 17],
			.payload = { data[5] },
		};

		log.scanner.found(&log, &line);
	}
	for (unsigned i = 0; i <= log.count + 1; i++)
		check_and_free(console_log_capture(&log, i, &capture),
			       &capture);
	console_log_free(&log);
	return 0;
}
