/* One epoch's profile: a tree of stacks, and what was counted on them. */
#ifndef PSAMPLE_PROFILE_TREE_H
#define PSAMPLE_PROFILE_TREE_H

#include "../base/table.h"

struct psample_module;

/* Items are numbered from 1. In place of any of them, 0 means "[other]". */

struct psample_tree_thread {
	uint32_t pid, tid;
	char comm[16];
};

struct psample_tree_module {
	struct psample_module *module;
	uint32_t unnamed; /* the last of its frames that wait for a name */
};

struct psample_tree_frame {
	uint64_t address;
	uint32_t module;
	uint32_t unnamed;  /* the one before it in that list */
	uint32_t distance; /* 1 + that from its function's start, or 0 */
};

/* Its frame's key is repeated here, so that a known stack takes one lookup. */
struct psample_tree_stack {
	uint64_t address;
	struct psample_module *module;
	uint32_t caller;
	uint32_t frame;
};

struct psample_count_key {
	uint32_t thread, stack;
	uint16_t cpu, state;
};

struct psample_tree_count {
	struct psample_count_key key;
	uint32_t entry; /* its index in .slice, if it is there */
	uint64_t total;
};

struct psample_slice_entry {
	struct psample_count_key key;
	uint32_t count;
	uint32_t time; /* microseconds into the slice, for a timeline */
};

enum {
	PSAMPLE_NR_STATES = 5
};

struct psample_tree {
	struct psample_table threads, modules, frames, stacks, counts;
	struct psample_array slice; /* of the entries not yet written */
	size_t size;		    /* in bytes, roughly */
	int full;		    /* set by its owner: add nothing new */
	/* What found no room at all, in the epoch and in the slice. */
	uint64_t spilled[PSAMPLE_NR_STATES], unwritten[PSAMPLE_NR_STATES];
	/* How many of each the capture has been told, and is about to be. */
	uint32_t told_threads, told_modules, told_frames, told_stacks;
	uint32_t due_modules, due_frames, due_stacks;
	uint32_t placed_frames; /* whose .distance has been looked for */
};

void psample_tree_init(struct psample_tree *tree,
		       struct psample_memory *memory);
void psample_tree_free(struct psample_tree *tree);

/* Each returns the item's ID, or 0 if there is no room for it. */
uint32_t psample_tree_add_thread(struct psample_tree *tree,
				 const struct psample_tree_thread *thread);
uint32_t psample_tree_add_call(struct psample_tree *tree, uint32_t caller,
			       struct psample_module *module, uint64_t address);

enum psample_slicing {
	PSAMPLE_UNSLICED,
	PSAMPLE_SLICED,
	PSAMPLE_TIMED
};

/* Never fails. Returns whether the stack had to give way to "[other]". */
int psample_tree_charge(struct psample_tree *tree,
			struct psample_slice_entry entry,
			enum psample_slicing slicing);

static inline struct psample_tree_module *
psample_tree_module_at(const struct psample_tree *tree, uint32_t id)
{
	return (struct psample_tree_module *)psample_table_at(&tree->modules,
							      id);
}

static inline struct psample_tree_frame *
psample_tree_frame_at(const struct psample_tree *tree, uint32_t id)
{
	return (struct psample_tree_frame *)psample_table_at(&tree->frames, id);
}

static inline const struct psample_tree_stack *
psample_tree_stack_at(const struct psample_tree *tree, uint32_t id)
{
	return (const struct psample_tree_stack *)psample_table_at(
		&tree->stacks, id);
}

#endif
