/*
 * Takes the place of musl's allocator, which is 5 KiB of code. psample has one
 * thread, and keeps nearly everything in a few growing arrays: those get
 * mappings of their own, and small blocks are recycled by size.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	GRAIN = 16,
	LARGEST_SMALL = 4096,
	POOL_BYTES = 65536
};

struct block {
	_Alignas(
		GRAIN) size_t bytes; /* with this header; a multiple of GRAIN */
	struct block *next_free;
};

static struct block *free_blocks[LARGEST_SMALL / GRAIN + 1];
static char *pool;
static size_t pool_left;

/* A size that would wrap around becomes one that mmap() refuses. */
static size_t with_header(size_t size)
{
	if (size > PTRDIFF_MAX)
		size = SIZE_MAX - 2 * GRAIN;
	return sizeof(struct block) + (size + GRAIN - 1) / GRAIN * GRAIN;
}

static void *map(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static struct block *take_small(size_t bytes)
{
	struct block **list = &free_blocks[bytes / GRAIN], *block = *list;

	if (block) {
		*list = block->next_free;
		return block;
	}
	if (pool_left < bytes) {
		pool = map(POOL_BYTES);
		pool_left = pool ? POOL_BYTES : 0;
		if (!pool)
			return NULL;
	}
	pool_left -= bytes;
	return (struct block *)(pool + pool_left);
}

void *malloc(size_t size)
{
	size_t bytes = with_header(size);
	struct block *block = bytes > LARGEST_SMALL ? map(bytes) :
						      take_small(bytes);

	if (!block)
		return NULL;
	block->bytes = bytes;
	return block + 1;
}

void free(void *pointer)
{
	struct block *block = pointer;

	if (!block)
		return;
	block--;
	if (block->bytes > LARGEST_SMALL) {
		munmap(block, block->bytes);
		return;
	}
	block->next_free = free_blocks[block->bytes / GRAIN];
	free_blocks[block->bytes / GRAIN] = block;
}

void *calloc(size_t count, size_t size)
{
	void *pointer;

	if (__builtin_mul_overflow(count, size, &size))
		size = SIZE_MAX;
	pointer = malloc(size);
	/* A new mapping is zero, and takes no RAM until it is touched. */
	if (pointer && size <= LARGEST_SMALL)
		memset(pointer, 0, size);
	return pointer;
}

void *realloc(void *pointer, size_t size)
{
	struct block *block = pointer;
	size_t bytes = with_header(size);
	void *moved;

	if (!block)
		return malloc(size);
	block--;
	if (block->bytes > LARGEST_SMALL && bytes > LARGEST_SMALL) {
		block = (struct block *)syscall(SYS_mremap, block, block->bytes,
						bytes, MREMAP_MAYMOVE);
		if (block == MAP_FAILED)
			return NULL;
		block->bytes = bytes;
		return block + 1;
	}
	moved = malloc(size);
	if (!moved)
		return NULL;
	if (bytes > block->bytes)
		bytes = block->bytes;
	memcpy(moved, pointer, bytes - sizeof(*block));
	free(pointer);
	return moved;
}
