/*
 * Files, read through a fixed cache and a bounded number of descriptors.
 * Mapping them would raise SIGBUS when one is truncated.
 */
#ifndef PSAMPLE_BASE_FILE_H
#define PSAMPLE_BASE_FILE_H

#include "memory.h"

enum {
	PSAMPLE_BLOCK_SIZE = 4096,
	PSAMPLE_NR_BLOCKS = 64,
	PSAMPLE_MAX_OPEN_FILES = 64
};

/* It may not move while it is open. */
struct psample_file {
	struct psample_cache *cache; /* NULL for an image */
	const uint8_t *image;
	const char *path;
	uint64_t inode, modified;
	size_t size; /* a 32-bit CPU reads only the first 4 GiB */
	uint32_t id; /* never reused within its cache, and never 0 */
	uint32_t last_used;
	int fd;
	int pinned; /* @path no longer leads here, so keep @fd if possible */
};

struct psample_block {
	uint8_t *bytes;
	uint32_t file, number, size;
};

/* It may not move either. */
struct psample_cache {
	uint8_t *bytes;
	uint32_t nr_blocks, last_id, clock;
	struct psample_file *open[PSAMPLE_MAX_OPEN_FILES];
	/* In pairs, lest two tables that are read in turns share a place. */
	struct psample_block blocks[PSAMPLE_NR_BLOCKS], *last;
	uint8_t newer[PSAMPLE_NR_BLOCKS]; /* of each pair, at its first */
};

/* Returns 0 or -ENOMEM. */
int psample_cache_init(struct psample_cache *cache,
		       struct psample_memory *memory);
void psample_cache_free(struct psample_cache *cache,
			struct psample_memory *memory);

/* Closes its descriptors, and changes nothing: for a child after fork(). */
void psample_cache_close_files(const struct psample_cache *cache);

/*
 * Opens the regular file at @path, which must outlive it: the descriptor may be
 * closed and opened again, unless the file has changed. Returns 0 or -errno.
 */
int psample_file_open(struct psample_file *file, struct psample_cache *cache,
		      const char *path);

/* Presents bytes in memory as a file. @cache only gives it its ID. */
void psample_file_wrap(struct psample_file *file, struct psample_cache *cache,
		       const void *image, size_t size);
void psample_file_close(struct psample_file *file);

/* Whether it can still be read, and is as it was when it was opened. */
int psample_file_is_intact(struct psample_file *file);

/*
 * The bytes at @offset, with the number that follow there in *@size; or NULL.
 * They last until the next read of any file in the cache.
 */
const uint8_t *psample_file_peek(struct psample_file *file, size_t offset,
				 size_t *size);

#endif
