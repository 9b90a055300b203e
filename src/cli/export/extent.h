/* A capture has no mappings, so the exports make one for each module. */
#ifndef EXPORT_EXTENT_H
#define EXPORT_EXTENT_H

#include "cli/read/profile.h"

/* In the module's own addresses: its text, and any frames beyond it. */
struct extent {
	uint64_t start, end;
	uint64_t offset; /* of .start, in its file */
	uint64_t self;	 /* the counts that end in it */
	bool is_used;	 /* by a stack that has counts */
	bool has_lines;
};

/* Indexed by module ID; the caller frees them. */
struct extent *find_extents(struct profile *profile);

#endif
