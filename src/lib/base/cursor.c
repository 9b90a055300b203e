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
	cur->at += (size_t)size;
	return cur->data ? cur->data + (cur->at - (size_t)size) : NULL;
}

void psample_get_bytes(struct psample_cursor *cur, void *bytes, size_t size)
{
	size_t offset = cur->at;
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

uint64_t psample_decode(const uint8_t *bytes, unsigned size, int big_endian)
{
	uint64_t value = 0;
	uint32_t word;
	unsigned i;

	if (PSAMPLE_WITH_PROFILE && big_endian == PSAMPLE_BIG_ENDIAN) {
		if (size == 4)
			return memcpy(&word, bytes, 4), word;
		if (size == 8)
			return memcpy(&value, bytes, 8), value;
	}
	for (i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

uint64_t psample_get(struct psample_cursor *cur, unsigned size)
{
	const uint8_t *from = NULL;
	uint8_t bytes[8];
	size_t run = size;

	if (!cur->failed && cur->at < cur->end && size <= cur->end - cur->at)
		from = PSAMPLE_WITH_PROFILE && cur->file ?
			       psample_file_peek(cur->file, cur->at, &run) :
			       cur->data + cur->at;
	/* Copy only what fails, or straddles two blocks. */
	if (from && run >= size) {
		cur->at += size;
	} else {
		psample_get_bytes(cur, bytes, size);
		from = bytes;
	}
	return size == 1 ? *from : psample_decode(from, size, cur->big_endian);
}

size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size)
{
	size_t start = cur->at, length = 0;

	/* It reads ahead in short runs, and then goes back to the NUL. */
	do {
		size_t run = PSAMPLE_MIN(size - 1 - length, (size_t)32);

		if (cur->at < cur->end)
			run = PSAMPLE_MIN(run, cur->end - cur->at);
		psample_get_bytes(cur, text + length, run);
		text[length + run] = '\0';
		length += strlen(text + length);
	} while (!cur->failed && cur->at == start + length &&
		 length + 1 < size);
	cur->at = PSAMPLE_MIN(cur->at, start + length + 1);
	return length;
}

int psample_more(const struct psample_cursor *cur)
{
	return !cur->failed && cur->at < cur->end;
}
