/*
 * The bounded cursor, through which all outside bytes are parsed. Failure
 * sticks and reads then give zero: check .failed once a record, and in loops.
 */
#ifndef PSAMPLE_BASE_CURSOR_H
#define PSAMPLE_BASE_CURSOR_H

#include "file.h"

/* Copy it to keep a place; set .at to seek. */
struct psample_cursor {
	const uint8_t *data;	   /* memory, or else */
	struct psample_file *file; /* a file */
	size_t at, end;		   /* offsets in either */
	int big_endian, failed;
};

/* Over memory; little-endian until told otherwise. */
struct psample_cursor psample_cursor_over(const void *data, size_t size);

/* An unsigned integer of 1 to 8 @bytes, which are known to be there. */
uint64_t psample_decode(const uint8_t *bytes, unsigned size, int big_endian);

/* An unsigned integer of 1 to 8 bytes. */
uint64_t psample_get(struct psample_cursor *cur, unsigned size);

/* A signed integer of 1 to 8 bytes. */
int64_t psample_get_signed(struct psample_cursor *cur, unsigned size);

uint64_t psample_get_uleb(struct psample_cursor *cur);
int64_t psample_get_sleb(struct psample_cursor *cur);
void psample_get_bytes(struct psample_cursor *cur, void *bytes, size_t size);

/* Reads past a NUL, or until @size - 1 bytes are stored. Returns the length. */
size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size);

/* Passes @size bytes. Over memory, returns them; otherwise NULL. */
const uint8_t *psample_skip(struct psample_cursor *cur, uint64_t size);

/* Whether there is more to read. */
int psample_more(const struct psample_cursor *cur);

#endif
