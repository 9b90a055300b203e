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

size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size &&
	       (text[length] = (char)psample_get(cur, 1)) != '\0')
		length++;
	text[length] = '\0';
	return length;
}
