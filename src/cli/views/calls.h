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
	BY_SPAN,
	BY_MODULE,
	BY_FUNCTION,
	NR_KEYS
};

/* The keys that come from a count, not from its stack. */
#define GROUP_KEYS ((1u << BY_MODULE) - 1)

enum activity {
	RUNNING,
	BLOCKED,
	PREEMPTED,
	NR_ACTIVITIES
};

struct amount {
	uint64_t weights[NR_ACTIVITIES], counts[NR_ACTIVITIES];
};

/* The values of the GROUP_KEYS; zero if not asked. */
struct group {
	const char *comm, *span;
	uint32_t pid, tid, cpu, state;
	/* The key ends here. */
	const char *label;
};

/* A function below a parent, or a group of counts at the top. */
struct node {
	uint32_t parent, function, group;
	uint32_t child, sibling;
	struct amount total;
};

struct tree {
	struct profile *profile;
	struct psample_table groups, branches;
	struct psample_array nodes;
	struct node root; /* has the ID 0 */
};

extern const char *const state_names[NR_STATES];
extern const char *const activity_names[NR_ACTIVITIES];

static inline uint64_t sum(const uint64_t *by_activity)
{
	return by_activity[RUNNING] + by_activity[BLOCKED] +
	       by_activity[PREEMPTED];
}

static inline uint64_t weight_of(const struct node *node)
{
	return sum(node->total.weights);
}

static inline struct node *node_at(struct tree *tree, uint32_t id)
{
	return id ? (struct node *)tree->nodes.items + (id - 1) : &tree->root;
}

void add_amount(struct amount *to, const struct amount *amount);

/* What a node of a top-down tree has beyond its children. */
struct amount self_of(struct tree *tree, const struct node *node);

/*
 * Groups by @keys at the top, and below each its calls if @keys has a module or
 * function. With @focus, flags by function ID, only those and their callees.
 */
void tree_top_down(struct tree *tree, struct profile *profile, unsigned keys,
		   const bool *focus);

/*
 * The sampled functions, or those in @focus, above their callers. Branches end
 * where their total falls below @least.
 */
void tree_bottom_up(struct tree *tree, struct profile *profile,
		    const bool *focus, uint64_t least);
void tree_free(struct tree *tree);

/* The first child, after ordering them by name or by falling total. */
uint32_t sorted_children(struct tree *tree, struct node *node, bool by_name);

/* NULL for a group or the root. */
const struct function *function_of(const struct tree *tree,
				   const struct node *node);

/* A function's whole name, or a group's. */
const char *node_name(const struct tree *tree, const struct node *node);

#endif
