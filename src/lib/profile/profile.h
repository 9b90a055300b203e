/* The sink that counts samples in a tree, and the ways to read it. */
#ifndef PSAMPLE_PROFILE_PROFILE_H
#define PSAMPLE_PROFILE_PROFILE_H

#include "../code/naming.h"
#include "../pipeline/tally.h"
#include "tree.h"

struct psample_profile {
	struct psample_stage stage;
	int only_stacks; /* counts are left to the capture */
	int captured;	 /* a reset leaves the tree for the capture to take */
	/*
	 * Unless NULL: where the function around code with no name starts, or
	 * 0. It gives up at the CPU time @deadline, unless that is 0.
	 */
	uint64_t (*start_of)(void *context, struct psample_module *module,
			     uint64_t address, uint64_t deadline);
	void *context;
	struct psample_naming naming;
	struct psample_tree tree;
};

/* NULL if it fails. */
struct psample_profile *psample_add_profile(struct psample_setup *setup);

/* Learns the names of all its frames. */
void psample_profile_name(struct psample_profile *profile);

/* Visits each count, with its stack. Returns 0 or -ENOMEM. */
int psample_profile_walk(struct psample_profile *profile,
			 psample_sample_fn *visit, void *context);

/* Appends each event's hottest functions to @text. Returns 0 or -ENOMEM. */
int psample_profile_print(struct psample_profile *profile, unsigned rows,
			  struct psample_array *text);

#endif
