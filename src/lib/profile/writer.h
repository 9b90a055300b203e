/* Encodes a capture's chunks, and queues them until they are wanted. */
#ifndef PSAMPLE_PROFILE_WRITER_H
#define PSAMPLE_PROFILE_WRITER_H

#include "format.h"
#include "tree.h"

/* Its payload follows it. Its number and checksum come on the way out. */
struct psample_chunk {
	struct psample_chunk *next;
	uint64_t time; /* the end of its slice, in microseconds */
	uint16_t size, epoch;
	uint8_t kind;
	uint8_t after_loss; /* one before it found no memory */
};

struct psample_writer {
	struct psample_memory *memory;
	struct psample_chunk *first, *last; /* new ones go after .last */
	size_t queued;			    /* bytes */
	struct psample_chunk open; /* being written, unless its kind is 0 */
	uint32_t subject; /* of open names, the module; of stacks, the top frame
			   */
	uint8_t payload[PSAMPLE_MAX_PAYLOAD];
};

/* Ends the open chunk, and opens one of @kind unless that is 0. */
void psample_write_chunk(struct psample_writer *writer, int kind);

void psample_write_bytes(struct psample_writer *writer, const void *bytes,
			 size_t size);

/* Fields; those that are zero or empty are left out. */
void psample_write_field(struct psample_writer *writer, unsigned key,
			 uint64_t value);
void psample_write_string_field(struct psample_writer *writer, unsigned key,
				const void *bytes, size_t size);
void psample_write_text_field(struct psample_writer *writer, unsigned key,
			      const char *text);

/* The capture's IDs are the tree's plus one; the first is for "[other]". */
void psample_write_other(struct psample_writer *writer);
void psample_write_name(struct psample_writer *writer, uint32_t module,
			uint64_t start, uint64_t size, const char *name);

/* The threads, frames and stacks of @tree that are due. */
void psample_write_news(struct psample_writer *writer,
			struct psample_tree *tree);

/* Empties the tree's slice into the capture. */
void psample_write_counts(struct psample_writer *writer,
			  struct psample_tree *tree, uint64_t start,
			  uint64_t end);

/* A slice's figures, or the capture's. */
void psample_write_stats(struct psample_writer *writer,
			 enum psample_chunk_kind kind, const uint64_t *stats);

/* Frees the chunk after @before, or with NULL the first. */
void psample_writer_drop(struct psample_writer *writer,
			 struct psample_chunk *before);

#endif
