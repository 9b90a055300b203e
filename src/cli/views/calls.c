#include "calls.h"

#include "cli/read/functions.h"

const char *const state_names[NR_STATES] = { "user", "kernel", "idle",
					     "blocked", "preempted" };
const char *const activity_names[NR_ACTIVITIES] = { "running", "blocked",
						    "preempted" };

/* Remembers each stack's node for the group that last asked. */
struct descent {
	struct tree *tree;
	const bool *focus; /* by function, or NULL */
	uint32_t top;	   /* the group's node */
	struct {
		uint32_t top, node; /* .top is 1 more, so that 0 is none */
	} * known;
};

/* A stack's counts, on their way up through its callers. */
struct climber {
	uint32_t stack, node;
	struct amount amount;
};

void add_amount(struct amount *to, const struct amount *amount)
{
	for (int i = 0; i < NR_ACTIVITIES; i++) {
		to->weights[i] += amount->weights[i];
		to->counts[i] += amount->counts[i];
	}
}

struct amount self_of(struct tree *tree, const struct node *node)
{
	struct amount self = node->total;

	for (uint32_t id = node->child; id; id = node->sibling) {
		node = node_at(tree, id);
		for (int i = 0; i < NR_ACTIVITIES; i++) {
			self.weights[i] -= node->total.weights[i];
			self.counts[i] -= node->total.counts[i];
		}
	}
	return self;
}

static void charge(struct amount *amount, const struct count *count)
{
	enum activity activity = !is_waiting(count) ? RUNNING :
				 count->state == PSAMPLE_STATE_BLOCKED ?
						      BLOCKED :
						      PREEMPTED;

	amount->weights[activity] += count->weight;
	amount->counts[activity] += count->count;
}

static void tree_init(struct tree *tree, struct profile *profile)
{
	*tree = (struct tree){ .profile = profile };
	TABLE_INIT(&tree->groups, profile, struct group, state);
	TABLE_INIT(&tree->branches, profile, struct branch, key);
}

void tree_free(struct tree *tree)
{
	psample_table_free(&tree->groups);
	psample_table_free(&tree->branches);
	psample_array_free(&tree->profile->memory, &tree->nodes);
}

static uint32_t add_node(struct tree *tree, uint32_t parent, uint32_t function,
			 uint32_t group)
{
	struct node node = { .parent = parent,
			     .function = function,
			     .group = group };
	uint32_t *link = &node_at(tree, parent)->child;

	if (*link) {
		struct node *first = node_at(tree, *link);
		uint32_t *id;

		if (first->function == function && first->group == group)
			return *link;
		id = find_branch(&tree->branches, parent, function | group);
		if (*id)
			return *id;
		*id = tree->nodes.count + 1;
		link = &first->sibling;
	}
	node.sibling = *link;
	*link = tree->nodes.count + 1;
	profile_push(tree->profile, &tree->nodes, &node, sizeof(node));
	return tree->nodes.count;
}

/* Such as "httpd-81/83 cpu1". */
static const char *group_label(struct profile *profile,
			       const struct group *group, unsigned keys)
{
	const char *label = group->comm ? group->comm : "all";

	if (keys & 1 << BY_PID)
		label = profile_format(profile, "%s-%u", label, group->pid);
	if (keys & 1 << BY_TID)
		label = profile_format(profile, "%s%c%u", label,
				       keys & 1 << BY_PID ? '/' : '-',
				       group->tid);
	if (keys & 1 << BY_CPU)
		label = profile_format(profile, "%s [cpu%u]", label,
				       group->cpu);
	if (keys & 1 << BY_STATE)
		label = profile_format(profile, "%s [%s]", label,
				       state_names[group->state]);
	if (ON_HOST && group->span)
		label = profile_format(profile, "%s [span %s]", label,
				       group->span);
	return label;
}

static uint32_t group_node(struct tree *tree, const struct count *count,
			   unsigned keys)
{
	const struct thread *thread = thread_at(tree->profile, count->thread);
	const struct group key = {
		.comm = keys & 1 << BY_COMM ? thread->comm : NULL,
		.span = ON_HOST && keys & 1 << BY_SPAN ?
				span_name(tree->profile, count->span) :
				NULL,
		.pid = keys & 1 << BY_PID ? thread->pid : 0,
		.tid = keys & 1 << BY_TID ? thread->tid : 0,
		.cpu = keys & 1 << BY_CPU ? count->cpu : 0,
		.state = keys & 1 << BY_STATE ? count->state : 0,
	};
	uint32_t id = table_add(&tree->groups, &key);
	struct group *group = psample_table_at(&tree->groups, id);

	if (!group->label)
		group->label = group_label(tree->profile, group, keys);
	return add_node(tree, 0, 0, id);
}

/* The stack's node; 0 while it has not yet come to the focus. */
static uint32_t descend(struct descent *descent, uint32_t id)
{
	const struct stack *stack;
	uint32_t node;

	if (!id)
		return descent->focus ? 0 : descent->top;
	if (descent->known[id].top == descent->top + 1)
		return descent->known[id].node;
	stack = stack_at(descent->tree->profile, id);
	node = descend(descent, stack->caller);
	if (node || !descent->focus || descent->focus[stack->function])
		node = add_node(descent->tree, node, stack->function, 0);
	descent->known[id].top = descent->top + 1;
	return descent->known[id].node = node;
}

void tree_top_down(struct tree *tree, struct profile *profile, unsigned keys,
		   const bool *focus)
{
	struct descent descent = { .tree = tree, .focus = focus };

	tree_init(tree, profile);
	descent.known = profile_alloc(profile, profile->stacks.count + 1,
				      sizeof(*descent.known));
	FOR_EACH_IN(const struct count, count, &profile->event->counts) {
		uint32_t node;

		if (!focus && keys & GROUP_KEYS)
			descent.top = group_node(tree, count, keys);
		node = descend(&descent, keys & ~GROUP_KEYS ? count->stack : 0);
		if (node)
			charge(&node_at(tree, node)->total, count);
	}
	for (uint32_t id = tree->nodes.count; id; id--) {
		struct node *node = node_at(tree, id);

		add_amount(&node_at(tree, node->parent)->total, &node->total);
	}
	psample_free(&profile->memory, descent.known);
}

/* Takes each climber one caller further; returns how many go on. */
static uint32_t climb(struct tree *tree, struct climber *climbers,
		      uint32_t count, uint64_t least)
{
	uint32_t nr_kept = 0;

	for (struct climber *at = climbers; at < climbers + count; at++) {
		const struct stack *stack = stack_at(tree->profile, at->stack);

		at->node = add_node(tree, at->node, stack->function, 0);
		at->stack = stack->caller;
		add_amount(&node_at(tree, at->node)->total, &at->amount);
	}
	for (struct climber *at = climbers; at < climbers + count; at++)
		if (at->stack && weight_of(node_at(tree, at->node)) >= least)
			climbers[nr_kept++] = *at;
	return nr_kept;
}

/* From its innermost call of the focus, or else from the call it counts in. */
static uint32_t climb_from(const struct profile *profile,
			   const struct count *count, const bool *focus)
{
	uint32_t id = count->stack;

	while (focus && id && !focus[stack_at(profile, id)->function])
		id = stack_at(profile, id)->caller;
	return !focus && is_waiting(count) ? waiting_call(profile, id) : id;
}

void tree_bottom_up(struct tree *tree, struct profile *profile,
		    const bool *focus, uint64_t least)
{
	uint32_t nr_stacks = profile->stacks.count, count = 0;
	struct climber *climbers =
		profile_alloc(profile, nr_stacks + 1, sizeof(*climbers));

	tree_init(tree, profile);
	FOR_EACH_IN(const struct count, item, &profile->event->counts) {
		uint32_t id = climb_from(profile, item, focus);

		climbers[id].stack = id;
		charge(&climbers[id].amount, item);
	}
	for (uint32_t id = 1; id <= nr_stacks; id++)
		if (climbers[id].stack)
			climbers[count++] = climbers[id];
	while (count)
		count = climb(tree, climbers, count, least);
	psample_free(&profile->memory, climbers);
}

const struct function *function_of(const struct tree *tree,
				   const struct node *node)
{
	return psample_table_at(&tree->profile->functions, node->function);
}

const char *node_name(const struct tree *tree, const struct node *node)
{
	const struct group *group =
		psample_table_at(&tree->groups, node->group);

	if (node->function)
		return function_at(tree->profile, node->function)->name;
	return group ? group->label : "all";
}

static bool comes_before(struct tree *tree, const struct node *a,
			 const struct node *b, bool by_name)
{
	if (!by_name && weight_of(a) != weight_of(b))
		return weight_of(a) > weight_of(b);
	return strcmp(node_name(tree, a), node_name(tree, b)) < 0;
}

/* Takes @count nodes off *@list, and returns them as a sorted list. */
static uint32_t merge_sort(struct tree *tree, uint32_t *list, uint32_t count,
			   bool by_name)
{
	uint32_t first = *list, *link = &first, a, b;

	if (count == 1) {
		*list = node_at(tree, first)->sibling;
		node_at(tree, first)->sibling = 0;
		return first;
	}
	a = merge_sort(tree, list, count / 2, by_name);
	b = merge_sort(tree, list, count - count / 2, by_name);
	while (a && b) {
		uint32_t *next = comes_before(tree, node_at(tree, a),
					      node_at(tree, b), by_name) ?
					 &a :
					 &b;

		*link = *next;
		link = &node_at(tree, *next)->sibling;
		*next = *link;
	}
	*link = a | b;
	return first;
}

uint32_t sorted_children(struct tree *tree, struct node *node, bool by_name)
{
	uint32_t list = node->child, count = 0;

	for (uint32_t id = list; id; id = node_at(tree, id)->sibling)
		count++;
	if (count > 1)
		node->child = merge_sort(tree, &list, count, by_name);
	return node->child;
}
