#include "rows.h"

struct tally {
	struct tree tree;
	struct psample_table rows;
	unsigned keys;
};

static struct row *row_at(const struct tally *tally, uint32_t id)
{
	return (struct row *)tally->rows.array.items + (id - 1);
}

static uint32_t find_row(struct tally *tally, const struct node *node,
			 const struct group *group)
{
	const struct function *function = function_of(&tally->tree, node);
	const struct {
		const char *path, *label;
		uint32_t function_id;
	} key = { function ? function->path : NULL, group->label,
		  tally->keys & 1 << BY_FUNCTION ? node->function : 0 };
	uint32_t id = table_add(&tally->rows, &key);

	row_at(tally, id)->group = *group;
	row_at(tally, id)->function = function;
	return id;
}

/* All waiting ends in the scheduler, so it is the self of who asked for it. */
static void charge_self(struct row *row, struct row *asker,
			const struct amount *self)
{
	for (int i = 0; i < NR_ACTIVITIES; i++) {
		struct amount *to = i == RUNNING ? &row->self : &asker->self;

		to->weights[i] += self->weights[i];
		to->counts[i] += self->counts[i];
	}
	if (row->function && row->function->unnamed)
		row->unnamed += self->counts[RUNNING];
}

/* The rows of a node's callers that waiting_call() may give its waiting to. */
struct askers {
	uint32_t call, user;
};

static struct askers next_askers(const struct tally *tally,
				 struct askers askers, uint32_t id)
{
	const struct function *function = row_at(tally, id)->function;

	if (!function || !function->kernel)
		askers.user = id;
	if (!function || !function->passes_waiting)
		askers.call =
			function && is_label(tally->tree.profile, function) ?
				0 :
				id;
	return askers;
}

static void tally_nodes(struct tally *tally, uint32_t first,
			const struct group *group, struct askers outer)
{
	for (const struct node *node; first; first = node->sibling) {
		struct askers askers;
		struct amount self;
		uint32_t id;

		node = node_at(&tally->tree, first);
		if (node->group)
			group = psample_table_at(&tally->tree.groups,
						 node->group);
		if (node->group && node->child) {
			tally_nodes(tally, node->child, group, outer);
			continue;
		}
		id = find_row(tally, node, group);
		askers = next_askers(tally, outer, id);
		self = self_of(&tally->tree, node);
		charge_self(row_at(tally, id),
			    row_at(tally, askers.call ? askers.call :
					  askers.user ? askers.user :
							id),
			    &self);
		if (!row_at(tally, id)->nr_open++)
			add_amount(&row_at(tally, id)->total, &node->total);
		tally_nodes(tally, node->child, group, askers);
		row_at(tally, id)->nr_open--;
	}
}

/* Gives the rows the amounts of the profile's chosen event, and no other's. */
static void tally_event(struct tally *tally, struct profile *profile)
{
	static const struct group none;

	FOR_EACH(struct row, row, &tally->rows)
		row->self = row->total = (struct amount){ 0 };
	tree_top_down(&tally->tree, profile, tally->keys, NULL);
	tally_nodes(tally, tally->tree.root.child, &none, (struct askers){ 0 });
	tree_free(&tally->tree);
}

static uint64_t ranked_weight(const struct view *view, const struct row *row)
{
	return sum(view->by_total ? row->total.weights : row->self.weights);
}

/* A row ranks by its largest share, so that each event's hottest are on top. */
static void tally_every_event(struct tally *tally, const struct view *view)
{
	struct profile *profile = view->profile;

	for (uint32_t i = profile->nr_events; i--;) {
		profile->event = &profile->events[i];
		tally_event(tally, profile);
		FOR_EACH(struct row, row, &tally->rows) {
			row->shares[i] =
				(uint16_t)hundredths(ranked_weight(view, row),
						     selected_weight(profile));
			row->rank = PSAMPLE_MAX(row->rank, row->shares[i]);
		}
	}
}

static int compare_text(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(a, b);
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	int order = compare_numbers(b->rank, a->rank);

	if (!order)
		order = compare_numbers(sum(b->total.weights),
					sum(a->total.weights));
	if (!order)
		order = compare_numbers(sum(b->self.weights),
					sum(a->self.weights));
	if (!order && a->function_id)
		order = compare_text(a->function->name, b->function->name);
	if (!order)
		order = compare_text(a->path, b->path);
	return order ? order : compare_text(a->label, b->label);
}

void make_rows(struct rows *rows, const struct view *view, unsigned keys)
{
	struct profile *profile = view->profile;
	struct tally tally = { .keys = keys };

	*rows = (struct rows){ 0 };
	TABLE_INIT(&tally.rows, profile, struct row, function_id);
	if (view->every_event)
		tally_every_event(&tally, view);
	else
		tally_event(&tally, profile);
	FOR_EACH(struct row, row, &tally.rows) {
		if (!view->every_event)
			row->rank = ranked_weight(view, row);
		if (view->every_event ? row->rank * 10 >= view->limit :
					sum(row->total.weights) >= view->least)
			profile_push(profile, &rows->shown, row, sizeof(*row));
	}
	psample_sort(rows->shown.items, rows->shown.count, sizeof(struct row),
		     compare_rows);
	if (view->rows)
		rows->shown.count = PSAMPLE_MIN(rows->shown.count, view->rows);
	rows->nr_hidden = tally.rows.array.count - rows->shown.count;
	psample_table_free(&tally.rows);
}

void free_rows(struct rows *rows, const struct view *view)
{
	psample_array_free(&view->profile->memory, &rows->shown);
}
