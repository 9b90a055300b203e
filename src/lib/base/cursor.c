#include "cursor.h"

struct psample_cursor psample_cursor_over(const void *data, size_t size)
{
	struct psample_cursor cur = {
		(const uint8_t *)data, NULL, 0, size, 0, 0
	};

	return cur;
}

const uint8_t *psample_skip(struct psample_cursor *cur, uint64_t size)
{
	if (cur->failed || cur->at > cur->end || size > cur->end - cur->at) {
		cur->failed = 1;
		return NULL;
	}
	cur->at += size;
	return cur->data ? cur->data + (cur->at - size) : NULL;
}

void psample_get_bytes(struct psample_cursor *cur, void *bytes, size_t size)
{
	uint64_t offset = cur->at;
	const uint8_t *from = psample_skip(cur, size);
	size_t done, run = size;

	for (done = 0; done < size; done += run) {
		if (PSAMPLE_WITH_PROFILE && cur->file && !cur->failed)
			from = psample_file_peek(cur->file, offset + done,
						 &run);
		if (!from) {
			cur->failed = 1;
			memset(bytes, 0, size);
			return;
		}
		run = PSAMPLE_MIN(run, size - done);
		memcpy((uint8_t *)bytes + done, from, run);
	}
}

uint64_t psample_get(struct psample_cursor *cur, unsigned size)
{
	const uint8_t *from = NULL;
	uint64_t value = 0;
	uint8_t bytes[8];
	size_t run = 0;
	unsigned i;

	/* Copy only what straddles two blocks. */
	if (PSAMPLE_WITH_PROFILE && cur->file)
		from = psample_file_peek(cur->file, cur->at, &run);
	if (!cur->file) {
		from = psample_skip(cur, size);
	} else if (from && run >= size) {
		psample_skip(cur, size);
	} else {
		psample_get_bytes(cur, bytes, size);
		from = bytes;
	}
	if (cur->failed || !from)
		return 0;
	if (cur->big_endian)
		for (i = 0; i < size; i++)
			value = value << 8 | from[i];
	else
		while (size--)
			value = value << 8 | from[size];
	return value;
}

int64_t psample_get_signed(struct psample_cursor *cur, unsigned size)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1);

	return (int64_t)((psample_get(cur, size) ^ sign) - sign);
}

static uint64_t psample_get_leb(struct psample_cursor *cur, int is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;

	do {
		byte = psample_get(cur, 1);
		if (shift > 63)
			cur->failed = 1;
		if (cur->failed)
			return 0;
		value |= (byte & 127) << shift;
		shift += 7;
	} while (byte & 128);
	if (is_signed && byte & 64 && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

uint64_t psample_get_uleb(struct psample_cursor *cur)
{
	return psample_get_leb(cur, 0);
}

int64_t psample_get_sleb(struct psample_cursor *cur)
{
	return (int64_t)psample_get_leb(cur, 1);
}

size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size &&
	       (text[length] = (char)psample_get(cur, 1)) != '\0')
		length++;
	text[length] = '\0';
	return length;
}
