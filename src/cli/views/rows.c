#include "rows.h"

struct tally {
	struct tree tree;
	struct psample_table *rows;
	unsigned keys;
};

static struct row *row_at(const struct tally *tally, uint32_t id)
{
	return (struct row *)tally->rows->array.items + (id - 1);
}

static uint32_t find_row(struct tally *tally, const struct node *node,
			 uint32_t group)
{
	const struct function *function = psample_table_at(
		&tally->tree.profile->functions, node->function);
	struct row *row;
	struct {
		const char *path, *name;
		uint32_t group;
	} key = { .group = group };
	uint32_t id;

	if (function) {
		key.path = function->path;
		if (tally->keys & 1 << BY_FUNCTION)
			key.name = function->name;
	}
	id = table_add(tally->rows, &key);
	row = row_at(tally, id);
	row->group =
		*(struct group *)psample_table_at(&tally->tree.groups, group);
	row->function = function;
	if (function && function->unnamed)
		row->unnamed += node->self.of[RUNNING];
	return id;
}

/* All waiting ends in the scheduler, so it is the self of who asked for it. */
static void charge_self(struct row *row, struct row *asker,
			const struct weight *self)
{
	row->self.of[RUNNING] += self->of[RUNNING];
	asker->self.of[BLOCKED] += self->of[BLOCKED];
	asker->self.of[PREEMPTED] += self->of[PREEMPTED];
}

/* @user is the row of the innermost caller in user space, or 0. */
static void tally_nodes(struct tally *tally, uint32_t first, uint32_t group,
			uint32_t user)
{
	for (const struct node *node; first; first = node->sibling) {
		struct row *row;
		uint32_t id, asker;

		node = node_at(&tally->tree, first);
		if (node->group && node->child) {
			tally_nodes(tally, node->child, node->group, 0);
			continue;
		}
		id = find_row(tally, node, group | node->group);
		row = row_at(tally, id);
		asker = in_kernel(&tally->tree, node) ? user : id;
		charge_self(row, row_at(tally, asker ? asker : id),
			    &node->self);
		if (!row->nr_open++)
			add_weight(&row->total, &node->total);
		tally_nodes(tally, node->child, group, asker);
		row = row_at(tally, id);
		row->nr_open--;
	}
}

static int compare_text(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(a, b);
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	int order = COMPARE(b->rank, a->rank);

	if (!order)
		order = COMPARE(sum(&b->total), sum(&a->total));
	if (!order)
		order = COMPARE(sum(&b->self), sum(&a->self));
	if (!order)
		order = compare_text(a->name, b->name);
	if (!order)
		order = compare_text(a->path, b->path);
	return order ? order : compare_text(a->group.label, b->group.label);
}

void make_rows(struct psample_table *rows, struct profile *profile,
	       unsigned keys, bool by_total)
{
	struct tally tally = { .rows = rows, .keys = keys };

	TABLE_INIT(rows, profile, struct row, group_id);
	tree_top_down(&tally.tree, profile, keys, NULL);
	tally_nodes(&tally, tally.tree.root.child, 0, 0);
	tree_free(&tally.tree);
	FOR_EACH(struct row, row, rows)
		row->rank = sum(by_total ? &row->total : &row->self);
	psample_sort(rows->array.items, rows->array.count, sizeof(struct row),
		     compare_rows);
}
