#include "writer.h"

void psample_write_chunk(struct psample_writer *writer, int kind)
{
	struct psample_chunk *open = &writer->open, *chunk = NULL;
	size_t size = sizeof(*chunk) + open->size;

	if (open->kind && !writer->failed) {
		chunk = (struct psample_chunk *)psample_alloc(writer->memory,
							      size);
		writer->failed = !chunk;
	}
	if (chunk) {
		*chunk = *open;
		memcpy(chunk + 1, writer->payload, open->size);
		*(writer->last ? &writer->last->next : &writer->first) = chunk;
		writer->last = chunk;
		writer->queued += size;
		writer->total += size;
	}
	open->kind = (uint8_t)kind;
	open->size = 0;
}

void psample_writer_drop(struct psample_writer *writer,
			 struct psample_chunk *before)
{
	struct psample_chunk **link = before ? &before->next : &writer->first;
	struct psample_chunk *chunk = *link;

	*link = chunk->next;
	if (chunk == writer->last)
		writer->last = before;
	writer->queued -= sizeof(*chunk) + chunk->size;
	psample_free(writer->memory, chunk);
}

void psample_write_number(struct psample_writer *writer, uint64_t value)
{
	for (; value > 127; value >>= 7)
		writer->payload[writer->open.size++] = (uint8_t)(value | 128);
	writer->payload[writer->open.size++] = (uint8_t)value;
}

int psample_write_needs(struct psample_writer *writer, int kind, size_t size,
			uint64_t first)
{
	if (writer->open.kind == kind &&
	    writer->open.size + size <= PSAMPLE_MAX_PAYLOAD)
		return 0;
	psample_write_chunk(writer, kind);
	psample_write_number(writer, first);
	return 1;
}

static void psample_write_string(struct psample_writer *writer,
				 const void *bytes, size_t size)
{
	size = PSAMPLE_MIN(size, (size_t)PSAMPLE_MAX_STRING);
	psample_write_number(writer, size);
	memcpy(writer->payload + writer->open.size, bytes, size);
	writer->open.size = (uint16_t)(writer->open.size + size);
}

void psample_write_text(struct psample_writer *writer, const char *text)
{
	psample_write_string(writer, text, strlen(text));
}

void psample_write_pair(struct psample_writer *writer, unsigned key,
			uint64_t value)
{
	if (!value)
		return;
	psample_write_number(writer, key);
	psample_write_number(writer, value);
}

void psample_write_field(struct psample_writer *writer, unsigned key,
			 uint64_t value)
{
	psample_write_pair(writer, 2 * key, value);
}

void psample_write_string_field(struct psample_writer *writer, unsigned key,
				const void *bytes, size_t size)
{
	if (!size)
		return;
	psample_write_number(writer, 2 * key + 1);
	psample_write_string(writer, bytes, size);
}

void psample_write_text_field(struct psample_writer *writer, unsigned key,
			      const char *text)
{
	psample_write_string_field(writer, key, text, text ? strlen(text) : 0);
}

void psample_write_stats(struct psample_writer *writer,
			 enum psample_chunk_kind kind, const uint64_t *stats)
{
	unsigned key;

	psample_write_chunk(writer, (int)kind);
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		psample_write_field(writer, key, stats[key]);
	psample_write_chunk(writer, 0);
}
