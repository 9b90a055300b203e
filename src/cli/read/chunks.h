/* Finds a capture's whole chunks, in a stream or in memory, past any damage. */
#ifndef READ_CHUNKS_H
#define READ_CHUNKS_H

#include <stdbool.h>

#include "lib/base/cursor.h"

enum {
	CHUNK_BUFFER_SIZE = 64 * 1024,
	MAX_BAD_CHECKSUMS = 20000
};

struct chunk {
	uint8_t kind;
	uint16_t sequence, epoch;
	struct psample_cursor payload; /* lasts until the next chunk */
};

/* For memory, set .at and .end; for a stream, set .fd and .buffer. */
struct chunks {
	const uint8_t *at, *end;
	uint8_t *buffer; /* of CHUNK_BUFFER_SIZE bytes */
	int fd;
	bool ended;
	int error;	  /* an errno from reading, or 0 */
	uint64_t skipped; /* bytes outside any chunk; the caller may clear it */
	unsigned bad_checksums;
};

/* Whether a whole chunk lies in the first buffer's worth. Takes nothing. */
bool chunks_present(struct chunks *chunks);

/* False at the end, after an error, or at MAX_BAD_CHECKSUMS. */
bool next_chunk(struct chunks *chunks, struct chunk *chunk);

/* The next string; empty, with @cur failed, if it is malformed. */
const char *get_string(struct psample_cursor *cur, size_t *size);

/* A payload of fields, by key. Missing ones are zero or empty. */
struct fields {
	struct field {
		uint64_t number;
		const char *text;
		size_t size;
	} at[64];
};

void get_fields(struct psample_cursor *cur, struct fields *fields);

#endif
