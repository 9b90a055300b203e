/* A growing run of bytes, for the binary formats. */
#ifndef EXPORT_BYTES_H
#define EXPORT_BYTES_H

#include "cli/read/profile.h"
#include "cli/views/stream.h"

/* Set .profile, whose memory it takes. */
struct bytes {
	struct profile *profile;
	struct psample_array array;
};

void put_bytes(struct bytes *bytes, const void *data, size_t size);
void put_zeros(struct bytes *bytes, size_t size);

/* Little-endian, in @size bytes. */
void put_integer(struct bytes *bytes, uint64_t value, unsigned size);

/* Moves all of @from to the end of @to. */
void move_bytes(struct bytes *to, struct bytes *from);

/* Writes it out, and leaves it empty. */
void flush_bytes(struct bytes *bytes, struct output *out);
void free_bytes(struct bytes *bytes);

#endif
