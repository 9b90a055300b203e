#include "chunks.h"

#include <unistd.h>

#include "lib/capture/format.h"

enum {
	OVERHEAD = PSAMPLE_CHUNK_HEAD + PSAMPLE_CHUNK_TAIL,
	MAGIC_SIZE = sizeof(PSAMPLE_MAGIC) - 1
};

/* Makes room for the largest chunk, unless the stream ends first. */
static void refill(struct chunks *chunks)
{
	size_t size = chunks->at ? (size_t)(chunks->end - chunks->at) : 0;

	if (!chunks->buffer || chunks->ended ||
	    size >= OVERHEAD + PSAMPLE_MAX_PAYLOAD)
		return;
	if (size)
		memmove(chunks->buffer, chunks->at, size);
	while (size < CHUNK_BUFFER_SIZE && !chunks->ended) {
		ssize_t got = read(chunks->fd, chunks->buffer + size,
				   CHUNK_BUFFER_SIZE - size);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			chunks->error = errno;
		if (got > 0)
			size += (size_t)got;
		else
			chunks->ended = true;
	}
	chunks->at = chunks->buffer;
	chunks->end = chunks->buffer + size;
}

static bool take_chunk(struct chunks *chunks, struct chunk *chunk)
{
	struct psample_cursor cur = psample_cursor_over(
		chunks->at, (size_t)(chunks->end - chunks->at));
	const uint8_t *magic = psample_skip(&cur, MAGIC_SIZE);
	uint64_t checksum;
	size_t size;

	if (!magic || memcmp(magic, PSAMPLE_MAGIC, MAGIC_SIZE))
		return false;
	chunk->kind = (uint8_t)psample_get(&cur, 1);
	size = (size_t)psample_get(&cur, 2);
	chunk->sequence = (uint16_t)psample_get(&cur, 2);
	chunk->epoch = (uint16_t)psample_get(&cur, 2);
	chunk->payload = psample_cursor_over(psample_skip(&cur, size), size);
	checksum = psample_get(&cur, PSAMPLE_CHUNK_TAIL);
	if (cur.failed || size > PSAMPLE_MAX_PAYLOAD)
		return false;
	if (checksum != psample_crc32(0, magic, PSAMPLE_CHUNK_HEAD + size)) {
		chunks->bad_checksums++;
		return false;
	}
	chunks->at += cur.at;
	return true;
}

bool next_chunk(struct chunks *chunks, struct chunk *chunk)
{
	for (;; chunks->at++, chunks->skipped++) {
		refill(chunks);
		if (chunks->at == chunks->end ||
		    chunks->bad_checksums == MAX_BAD_CHECKSUMS)
			return false;
		if (take_chunk(chunks, chunk))
			return true;
	}
}

bool chunks_present(struct chunks *chunks)
{
	struct chunks start;
	struct chunk chunk;

	refill(chunks);
	start = (struct chunks){ .at = chunks->at, .end = chunks->end };
	return next_chunk(&start, &chunk);
}

const char *get_string(struct psample_cursor *cur, size_t *size)
{
	uint64_t length = psample_get_uleb(cur);
	const uint8_t *text;

	cur->failed |= length > PSAMPLE_MAX_STRING;
	text = psample_skip(cur, length);
	*size = text ? (size_t)length : 0;
	return text ? (const char *)text : "";
}

void get_fields(struct psample_cursor *cur, struct fields *fields)
{
	for (size_t key = 0; key < PSAMPLE_COUNT(fields->at); key++)
		fields->at[key] = (struct field){ .text = "" };
	while (psample_more(cur)) {
		uint64_t tag = psample_get_uleb(cur);
		struct field unknown, *field = &unknown;

		if (tag / 2 < PSAMPLE_COUNT(fields->at))
			field = &fields->at[tag / 2];
		if (tag & 1)
			field->text = get_string(cur, &field->size);
		else
			field->number = psample_get_uleb(cur);
	}
}
