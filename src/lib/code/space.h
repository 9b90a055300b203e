/* The executable mappings of one address space. */
#ifndef PSAMPLE_CODE_SPACE_H
#define PSAMPLE_CODE_SPACE_H

#include "module.h"

struct psample_mapping {
	uint64_t start, end, offset;
	struct psample_module *module;
	uint64_t since; /* the time before which it may have been another */
};

/* NULL is an empty one. A fork shares it until either side changes it. */
struct psample_space;

/* Replaces whatever @mapping overlaps. Returns 0 or -ENOMEM. */
int psample_space_add(struct psample_space **space,
		      struct psample_memory *memory,
		      const struct psample_mapping *mapping);

/* The first mapping that ends above @address, and so may hold it; or NULL. */
const struct psample_mapping *
psample_space_above(const struct psample_space *space, uint64_t address);

/* The one that holds it, or NULL. */
const struct psample_mapping *
psample_mapping_at(const struct psample_space *space, uint64_t address);

struct psample_space *psample_space_share(struct psample_space *space);
void psample_space_drop(struct psample_space **space,
			struct psample_memory *memory);

#endif
