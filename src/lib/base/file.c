#include "file.h"
#include "system.h"

int psample_cache_init(struct psample_cache *cache,
		       struct psample_memory *memory)
{
	memset(cache, 0, sizeof(*cache));
	cache->last = cache->blocks;
	cache->nr_blocks = PSAMPLE_NR_BLOCKS;
	while (memory->limit && cache->nr_blocks > 4 &&
	       cache->nr_blocks >
		       psample_share_of(memory, PSAMPLE_FOR_FILE_CACHE) /
			       PSAMPLE_BLOCK_SIZE)
		cache->nr_blocks /= 2;
	cache->bytes = (uint8_t *)psample_alloc(
		memory, (size_t)cache->nr_blocks * PSAMPLE_BLOCK_SIZE);
	return cache->bytes ? 0 : -ENOMEM;
}

void psample_cache_free(struct psample_cache *cache,
			struct psample_memory *memory)
{
	psample_free(memory, cache->bytes);
	cache->bytes = NULL;
}

void psample_cache_close_files(const struct psample_cache *cache)
{
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_OPEN_FILES; i++)
		if (cache->open[i])
			close(cache->open[i]->fd);
}

void psample_file_close(struct psample_file *file)
{
	unsigned i;

	for (i = 0; file->cache && i < PSAMPLE_MAX_OPEN_FILES; i++) {
		if (file->cache->open[i] == file) {
			file->cache->open[i] = NULL;
			close(file->fd);
		}
	}
	file->fd = -1;
}

/* Gives @file the descriptor @fd, at the cost of the one least missed. */
static void psample_file_hold(struct psample_file *file, int fd)
{
	struct psample_file **open = file->cache->open, **spare = open;
	unsigned i;

	for (i = 1; i < PSAMPLE_MAX_OPEN_FILES && *spare; i++) {
		if (!open[i] || open[i]->pinned < (*spare)->pinned ||
		    (open[i]->pinned == (*spare)->pinned &&
		     open[i]->last_used < (*spare)->last_used))
			spare = &open[i];
	}
	if (*spare)
		psample_file_close(*spare);
	*spare = file;
	file->fd = fd;
	file->last_used = ++file->cache->clock;
}

void psample_file_wrap(struct psample_file *file, struct psample_cache *cache,
		       const void *image, size_t size)
{
	memset(file, 0, sizeof(*file));
	file->image = (const uint8_t *)image;
	file->size = size;
	file->id = ++cache->last_id;
	file->fd = -1;
}

static size_t psample_size_of(const struct stat *status)
{
	return (size_t)PSAMPLE_MIN((uint64_t)status->st_size, SIZE_MAX);
}

int psample_file_open(struct psample_file *file, struct psample_cache *cache,
		      const char *path)
{
	struct stat status;
	int fd = psample_open_file(path, &status);

	psample_file_wrap(file, cache, NULL, 0);
	if (fd < 0)
		return fd;
	file->cache = cache;
	file->path = path;
	file->size = psample_size_of(&status);
	file->inode = status.st_ino;
	file->modified = PSAMPLE_FILE_TIME(&status, m);
	psample_file_hold(file, fd);
	return 0;
}

int psample_file_is_intact(struct psample_file *file)
{
	struct stat status;
	int fd = file->fd < 0 ? psample_open_file(file->path, NULL) : -1;

	if (fd >= 0)
		psample_file_hold(file, fd);
	return !fstat(file->fd, &status) && file->inode == status.st_ino &&
	       file->size == psample_size_of(&status) &&
	       file->modified == PSAMPLE_FILE_TIME(&status, m);
}

/* Returns the number of bytes read. */
static uint32_t psample_file_fill(struct psample_file *file, uint32_t number,
				  uint8_t *bytes)
{
	off_t offset = (off_t)((uint64_t)number * PSAMPLE_BLOCK_SIZE);
	ssize_t size;

	if ((file->fd < 0 && !psample_file_is_intact(file)) ||
	    lseek(file->fd, offset, SEEK_SET) != offset)
		return 0;
	file->last_used = ++file->cache->clock;
	size = read(file->fd, bytes, PSAMPLE_BLOCK_SIZE);
	/* cp writes over a file in place, and that is another build's bytes. */
	return size > 0 && psample_file_is_intact(file) ? (uint32_t)size : 0;
}

/* Makes that block the last one. It is kept apart, being seldom needed. */
static __attribute__((noinline)) void
psample_file_turn(struct psample_file *file, uint32_t number)
{
	struct psample_cache *cache = file->cache;
	uint32_t pair = 2 * (number + file->id * 23) & (cache->nr_blocks - 1);
	struct psample_block *block = &cache->blocks[pair + cache->newer[pair]];

	if (block->number != number || block->file != file->id)
		block = &cache->blocks[pair + (cache->newer[pair] ^= 1)];
	cache->last = block;
	if (block->number == number && block->file == file->id)
		return;
	block->file = file->id;
	block->number = number;
	block->bytes = cache->bytes +
		       (size_t)(block - cache->blocks) * PSAMPLE_BLOCK_SIZE;
	block->size = psample_file_fill(file, number, block->bytes);
}

const uint8_t *psample_file_peek(struct psample_file *file, size_t offset,
				 size_t *size)
{
	const struct psample_cache *cache = file->cache;
	uint32_t number = (uint32_t)(offset / PSAMPLE_BLOCK_SIZE);
	uint32_t within = (uint32_t)(offset % PSAMPLE_BLOCK_SIZE);

	if (offset >= file->size)
		return NULL;
	if (!cache) {
		*size = file->size - offset;
		return file->image + offset;
	}
	if (cache->last->number != number || cache->last->file != file->id)
		psample_file_turn(file, number);
	if (within >= cache->last->size)
		return NULL;
	*size = cache->last->size - within;
	return cache->last->bytes + within;
}
