/* An executable mapping, as a ring record or /proc describes it. */
#ifndef PSAMPLE_BASE_MMAP_H
#define PSAMPLE_BASE_MMAP_H

#include "base.h"

struct psample_mmap {
	uint64_t start, end, offset;
	const char *path;
	/* The kernel gives a build ID, or else an inode; old ones neither. */
	const uint8_t *build_id;
	uint32_t build_id_size;
	uint32_t inode, minor; /* the low bits, which overlays leave alone */
};

#endif
