/*
 * The profile as the caller sees it: stack by stack, or its hottest functions.
 */
#include "../base/format.h"
#include "handle.h"

struct psample_row {
	uint64_t start;
	const struct psample_module *module; /* NULL for "[other]" */
	const char *name;
	uint32_t seen_in; /* the last count that it was added to */
	uint64_t self, total;
};

static const struct psample_tree_count *
psample_count_at(const struct psample_tree *tree, uint32_t id)
{
	if (id > tree->counts.array.count)
		return NULL;
	return (const struct psample_tree_count *)psample_table_at(
		&tree->counts, id);
}

static void psample_bring_up_to_date(struct psample *ps)
{
	if (ps->phase == PSAMPLE_RUNNING && psample_off_cpu(ps)) {
		psample_drain(ps);
		psample_charge_waits(ps, psample_present(ps));
	}
	if (ps->phase != PSAMPLE_NEW)
		psample_define(ps, &ps->profile.tree,
			       ps->phase == PSAMPLE_RUNNING ?
				       PSAMPLE_NAME_LIVE :
				       PSAMPLE_NAME_ALL);
}

static void psample_visit(struct psample *ps, struct psample_count_key key,
			  uint64_t count, psample_sample_fn *visit,
			  void *context)
{
	struct psample_profile *profile = &ps->profile;
	const struct psample_tree_thread *thread =
		(const struct psample_tree_thread *)psample_table_at(
			&profile->tree.threads, key.thread);
	struct psample_sample sample;
	uint64_t start;
	unsigned i;

	memset(&sample, 0, sizeof(sample));
	sample.count = count;
	sample.cpu = key.cpu;
	sample.state = (enum psample_state)key.state;
	sample.comm = thread ? thread->comm : "[other]";
	sample.pid = thread ? (int)thread->pid : 0;
	sample.tid = thread ? (int)thread->tid : 0;
	psample_load_trace(ps, &profile->tree, key.stack);
	psample_show_trace(ps, &sample);
	for (i = 0; i < profile->trace.depth; i++)
		profile->frames[i].function = psample_frame_name(
			ps, profile->trace.places[i].module,
			profile->trace.places[i].address, &start);
	if (count)
		visit(context, &sample);
}

int psample_walk(struct psample *ps, psample_sample_fn *visit, void *context)
{
	const struct psample_tree *tree = &ps->profile.tree;
	struct psample_count_key other = { 0, 0, 0, 0 };
	const struct psample_tree_count *count;
	uint32_t id;

	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	psample_bring_up_to_date(ps);
	for (id = 1; (count = psample_count_at(tree, id)); id++)
		psample_visit(ps, count->key, count->total, visit, context);
	for (; other.state < PSAMPLE_NR_STATES; other.state++)
		psample_visit(ps, other, tree->spilled[other.state], visit,
			      context);
	return psample_unlock(ps, 0);
}

/* The row of the innermost function of @stack; NULL without memory. */
static struct psample_row *
psample_row_of(const struct psample *ps, struct psample_table *rows,
	       const struct psample_tree_stack *stack)
{
	struct psample_row key, *row;
	uint32_t distance;

	memset(&key, 0, sizeof(key));
	if (stack) {
		distance =
			psample_tree_frame_at(&ps->profile.tree, stack->frame)
				->distance;
		key.module = stack->module;
		key.start = stack->address - (distance ? distance - 1 : 0);
		key.name = psample_frame_name(ps, stack->module, stack->address,
					      &key.start);
	}
	row = (struct psample_row *)psample_table_at(
		rows, psample_table_add(rows, &key));
	if (row)
		row->name = key.name;
	return row;
}

/* Adds @count to each function of a stack once. Returns whether it could. */
static int psample_add_rows(const struct psample *ps,
			    struct psample_table *rows, uint32_t mark,
			    uint32_t id, uint64_t count)
{
	uint64_t self = count;

	do {
		const struct psample_tree_stack *stack =
			psample_tree_stack_at(&ps->profile.tree, id);
		struct psample_row *row = psample_row_of(ps, rows, stack);

		if (!row)
			return 0;
		row->self += self;
		if (row->seen_in != mark)
			row->total += count;
		row->seen_in = mark;
		self = 0;
		id = stack ? stack->caller : 0;
	} while (id);
	return 1;
}

static int psample_compare_rows(const void *first, const void *second)
{
	const struct psample_row *a = (const struct psample_row *)first;
	const struct psample_row *b = (const struct psample_row *)second;

	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	return a->total > b->total ? -1 : a->total < b->total;
}

static void psample_print_row(const struct psample_row *row, uint64_t all,
			      FILE *out)
{
	const char *path = row->module ? row->module->path : "[other]";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	unsigned self = (unsigned)((row->self * 1000 + all / 2) / all);
	unsigned total = (unsigned)((row->total * 1000 + all / 2) / all);
	char name[200], line[320], *at;

	if (row->name || !row->start)
		psample_format(name, sizeof(name), "%s",
			       row->name ? row->name : file);
	else
		psample_format(name, sizeof(name), "%.100s+0x%llx", file,
			       (unsigned long long)row->start);
	psample_format(line, sizeof(line), "%3u.%u%% %3u.%u%% %8llu  %-34s %s",
		       self / 10, self % 10, total / 10, total % 10,
		       (unsigned long long)row->self, name, file);
	/*
	 * Names come from the profiled program, and must not drive a terminal.
	 */
	for (at = line; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	fputs(line, out);
	fputs("\n", out);
}

int psample_print(struct psample *ps, FILE *out, unsigned count)
{
	const struct psample_tree *tree = &ps->profile.tree;
	const struct psample_tree_count *counted;
	struct psample_table rows;
	struct psample_row *row;
	uint64_t all = 0;
	uint32_t i;
	int fits;

	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	psample_bring_up_to_date(ps);
	psample_table_init(&rows, &ps->memory, sizeof(*row),
			   offsetof(struct psample_row, name));
	for (i = 0; i < PSAMPLE_NR_STATES; i++)
		all += tree->spilled[i];
	fits = !all || psample_add_rows(ps, &rows, UINT32_MAX, 0, all);
	for (i = 1; fits && (counted = psample_count_at(tree, i)); i++) {
		fits = psample_add_rows(ps, &rows, i, counted->key.stack,
					counted->total);
		all += counted->total;
	}
	row = (struct psample_row *)rows.array.items;
	if (!count || count > rows.array.count)
		count = rows.array.count;
	if (fits) {
		psample_sort(row, rows.array.count, sizeof(*row),
			     psample_compare_rows);
		fputs("  self  total  samples  function                           module\n",
		      out);
		for (i = 0; all && i < count; i++)
			psample_print_row(&row[i], all, out);
	}
	psample_table_free(&rows);
	return psample_unlock(ps, !fits ? -ENOMEM : ferror(out) ? -EIO : 0);
}
