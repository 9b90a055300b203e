/* One epoch's profile: a tree of stacks, and what was counted on them. */
#ifndef PSAMPLE_PROFILE_TREE_H
#define PSAMPLE_PROFILE_TREE_H

#include "../code/space.h"
#include "../pipeline/record.h"

/* Items are numbered from 1. In place of any of them, 0 means "[other]". */

struct psample_tree_thread {
	uint32_t pid, tid;
	char comm[16];
};

struct psample_stack {
	uint64_t address; /* of its innermost frame */
	struct psample_module *module;
	uint32_t caller;
	uint32_t callee; /* the last that was met, and so a likely one */
};

struct psample_count_key {
	uint32_t thread, stack;
	uint16_t cpu;
	uint8_t state, event;
};

struct psample_count {
	struct psample_count_key key;
	uint32_t time; /* in a timeline's slice, the microseconds into it */
	uint32_t span; /* in a slice */
	uint64_t count, weight;
};

enum {
	PSAMPLE_NR_STATES = PSAMPLE_STATE_PREEMPTED + 1,
	PSAMPLE_NR_SPILLS = PSAMPLE_MAX_EVENTS * PSAMPLE_NR_STATES
};

/* Counts by key. Those that find no room are still kept, by event and state. */
struct psample_tallies {
	struct psample_table table;
	struct psample_count spills[PSAMPLE_NR_SPILLS];
};

struct psample_tree {
	struct psample_table threads, stacks;
	struct psample_tallies counts;
};

void psample_tree_init(struct psample_tree *tree,
		       struct psample_memory *memory);
void psample_tree_free(struct psample_tree *tree);

/* In bytes, roughly. */
size_t psample_tree_size(const struct psample_tree *tree);

/* Whether it takes nothing new: a table that grows needs its own size again. */
int psample_tree_is_full(const struct psample_tree *tree);

/* Adds to the count @kept, or if that is NULL to a spill. */
void psample_count_on(struct psample_tallies *tallies,
		      struct psample_count *kept,
		      const struct psample_record *sample);

/* Returns the ID of its stack, or 0 if that is new and the tree is @full. */
uint32_t psample_tree_descend(struct psample_tree *tree,
			      const struct psample_record *record, int full);

/* Sets the IDs of its thread and its stack. */
void psample_tree_place(struct psample_tree *tree,
			struct psample_record *record);

/* Counts @sample under its IDs, which never fails: it may become "[other]". */
void psample_tree_count(struct psample_tree *tree,
			struct psample_record *sample);

/* The spills and then the rest; NULL past the last. */
const struct psample_count *
psample_count_at(const struct psample_tallies *tallies, uint32_t index);

#ifndef PSAMPLE_CORE
/* Marks the modules of its stacks as in use. */
void psample_tree_mark(const struct psample_tree *tree);
#endif

static inline const struct psample_stack *
psample_stack_at(const struct psample_tree *tree, uint32_t id)
{
	return (const struct psample_stack *)psample_table_item(&tree->stacks,
								id - 1);
}

#endif
