/* Encodes a capture's chunks, and queues them until they are wanted. */
#ifndef PSAMPLE_PROFILE_WRITER_H
#define PSAMPLE_PROFILE_WRITER_H

#include "../base/memory.h"
#include "format.h"

enum {
	PSAMPLE_MAX_NUMBER = 10 /* bytes */
};

/* Its payload follows it. Its number and checksum come on the way out. */
struct psample_chunk {
	struct psample_chunk *next;
	uint64_t time; /* the end of its slice, in microseconds */
	uint16_t size, epoch;
	uint8_t kind;
};

struct psample_writer {
	struct psample_memory *memory;
	struct psample_chunk *first, *last;
	size_t queued;		   /* bytes */
	uint64_t total;		   /* that were ever queued */
	struct psample_chunk open; /* being written, unless its kind is 0 */
	int failed; /* a chunk found no memory, so no later one is kept */
	uint8_t payload[PSAMPLE_MAX_PAYLOAD];
};

/* Ends the open chunk, and opens one of @kind unless that is 0. */
void psample_write_chunk(struct psample_writer *writer, int kind);

/*
 * Makes room for @size bytes in a chunk of @kind. If that takes a new chunk, it
 * starts with the number @first. Returns whether it did.
 */
int psample_write_needs(struct psample_writer *writer, int kind, size_t size,
			uint64_t first);

void psample_write_number(struct psample_writer *writer, uint64_t value);
/* A key and a value, unless that is zero. */
void psample_write_pair(struct psample_writer *writer, unsigned key,
			uint64_t value);
void psample_write_text(struct psample_writer *writer, const char *text);

/* Fields that are zero or empty are left out. */
void psample_write_field(struct psample_writer *writer, unsigned key,
			 uint64_t value);

void psample_write_string_field(struct psample_writer *writer, unsigned key,
				const void *bytes, size_t size);
void psample_write_text_field(struct psample_writer *writer, unsigned key,
			      const char *text);

/* A slice's figures, or the capture's. */
void psample_write_stats(struct psample_writer *writer,
			 enum psample_chunk_kind kind, const uint64_t *stats);

/* Frees the chunk after @before, or with NULL the first. */
void psample_writer_drop(struct psample_writer *writer,
			 struct psample_chunk *before);

#endif
