/* An address space in which perf finds every frame's name. */
#ifndef EXPORT_SPACE_H
#define EXPORT_SPACE_H

#include "cli/read/profile.h"

#define USER_START UINT64_C(0x10000000)
#define NO_KERNEL_START UINT64_C(0xffff000000000000)
#define KERNEL_START UINT64_C(0xffffff0000000000)

struct mapping {
	const char *path;
	uint64_t start, size, offset;
	bool is_stub;
	struct psample_array functions; /* of a stub */
};

struct space {
	struct profile *profile;
	struct mapping *mappings; /* by module ID */
	uint64_t *addresses;	  /* by frame ID */
};

/*
 * Writes stubs for the modules whose names are in no file here, into a folder
 * beside the file @output. With no such file, they go without names.
 */
void space_init(struct space *space, struct profile *profile,
		const char *output);
void space_free(struct space *space);

#endif
