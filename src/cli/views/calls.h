/* Call trees: a profile's stacks, merged by function. */
#ifndef VIEWS_CALLS_H
#define VIEWS_CALLS_H

#include "cli/read/profile.h"

/* What counts can be grouped by; a set of keys has the bit 1 << each. */
enum key {
	BY_COMM,
	BY_PID,
	BY_TID,
	BY_CPU,
	BY_STATE,
	BY_MODULE,
	BY_FUNCTION,
	NR_KEYS
};

enum activity {
	RUNNING,
	BLOCKED,
	PREEMPTED,
	NR_ACTIVITIES
};

struct weight {
	uint64_t of[NR_ACTIVITIES];
};

/* The keys that come from a count, not from its stack; zero if not asked. */
struct group {
	const char *comm;
	uint32_t pid, tid, cpu, state;
	/* The key ends here. */
	const char *label;
};

/* A function below a parent, or a group of counts at the top. */
struct node {
	uint32_t parent, function, group;
	uint32_t child, sibling;
	struct weight self, total;
};

struct tree {
	struct profile *profile;
	struct psample_table groups, branches;
	struct psample_array nodes;
	struct node root; /* has the ID 0 */
};

extern const char *const state_names[NR_STATES];

static inline uint64_t sum(const struct weight *weight)
{
	return weight->of[RUNNING] + weight->of[BLOCKED] +
	       weight->of[PREEMPTED];
}

static inline struct node *node_at(struct tree *tree, uint32_t id)
{
	return id ? (struct node *)tree->nodes.items + (id - 1) : &tree->root;
}

void add_weight(struct weight *to, const struct weight *weight);

/*
 * Groups by @keys at the top, and below each its calls if @keys has a module or
 * function. With @focus, a list of functions, only those and their callees.
 */
void tree_top_down(struct tree *tree, struct profile *profile, unsigned keys,
		   const char *focus);

/*
 * The sampled functions, or those in @focus, above their callers. Branches end
 * where their total falls below @least.
 */
void tree_bottom_up(struct tree *tree, struct profile *profile,
		    const char *focus, uint64_t least);
void tree_free(struct tree *tree);

/* The first child, after ordering them by name or by falling total. */
uint32_t sorted_children(struct tree *tree, struct node *node, bool by_name);

const char *node_name(const struct tree *tree, const struct node *node);
bool in_kernel(const struct tree *tree, const struct node *node);

#endif
