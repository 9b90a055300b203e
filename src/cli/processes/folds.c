#include "folds.h"

enum {
	/* One that takes a fiftieth of the whole only folds with its like. */
	STANDS_OUT = 50
};

static struct fold *fold_at(const struct psample_table *folds, uint32_t id)
{
	return psample_table_at(folds, id);
}

static uint32_t find_fold(struct psample_table *folds,
			  const struct process *process, uint32_t parent,
			  uint32_t *last_root, uint64_t whole_us)
{
	struct fold key = { .name = process->name,
			    .parent = parent,
			    .waited_for = process->waited_for };
	uint32_t known = folds->array.count, id, *last;

	if (lifetime_of(process) >= whole_us / STANDS_OUT)
		key.line = process->line;
	id = table_add(folds, &key);
	if (id <= known)
		return id;
	last = parent ? &fold_at(folds, parent)->last_child : last_root;
	if (*last)
		fold_at(folds, *last)->next_sibling = id;
	else if (parent)
		fold_at(folds, parent)->first_child = id;
	return *last = id;
}

static void add_to_fold(struct fold *fold, const struct process *process)
{
	if (!fold->count++)
		fold->first = process;
	fold->lines_differ |= process->line != fold->first->line;
	fold->still_runs |= !has_ended(process);
	fold->wall_us += lifetime_of(process);
	fold->alone_us += process->alone_us;
	fold->delay_us += process->delay_us;
	fold->cpu_us += process->cpu_us;
	fold->cpu_with_children_us += process->cpu_with_children_us;
	fold->peak_kib = PSAMPLE_MAX(fold->peak_kib, process->peak_kib);
}

/* A daemon's long life says little, so there only its CPU time counts. */
static void rank_folds(struct psample_table *folds)
{
	for (uint32_t id = folds->array.count; id; id--) {
		struct fold *fold = fold_at(folds, id),
			    *outer = fold_at(folds, fold->parent);
		bool is_new = !(fold->first->flags & PROCESS_OLDER);

		fold->rank = PSAMPLE_MAX(fold->rank,
					 fold->cpu_with_children_us + is_new);
		if (fold->delay_us || !fold->still_runs)
			fold->rank = PSAMPLE_MAX(fold->rank,
						 fold->waited_for ?
							 fold->wall_us :
							 fold->wall_us / 4);
		if (outer && fold->rank)
			outer->rank = PSAMPLE_MAX(outer->rank, fold->rank + 1);
	}
}

void fold_processes(struct psample_table *folds, struct processes *processes)
{
	uint32_t last_root = 0;
	uint64_t whole_us = 0;

	TABLE_INIT(folds, processes->profile, struct fold, waited_for);
	FOR_EACH_PROCESS(process, processes)
		whole_us += process->delay_us;
	if (!whole_us)
		whole_us = processes->profile->elapsed;
	FOR_EACH_PROCESS(process, processes) {
		process->fold =
			find_fold(folds, process,
				  process->parent ? process->parent->fold : 0,
				  &last_root, whole_us);
		add_to_fold(fold_at(folds, process->fold), process);
	}
	rank_folds(folds);
}

static int compare_ranks(const void *left, const void *right)
{
	return COMPARE((*(const struct fold *const *)right)->rank,
		       (*(const struct fold *const *)left)->rank);
}

const struct fold **sort_folds(struct profile *profile,
			       const struct psample_table *folds,
			       int (*compare)(const void *, const void *))
{
	const struct fold **sorted = profile_alloc(
		profile, folds->array.count + 1, sizeof(struct fold *));

	for (uint32_t i = 0; i < folds->array.count; i++)
		sorted[i] = psample_table_at(folds, i + 1);
	psample_sort(sorted, folds->array.count, sizeof(struct fold *),
		     compare);
	return sorted;
}

uint64_t rank_to_pass(struct profile *profile,
		      const struct psample_table *folds, unsigned rows)
{
	const struct fold **sorted = sort_folds(profile, folds, compare_ranks);
	uint64_t rank = rows && rows < folds->array.count ? sorted[rows]->rank :
							    0;

	psample_free(&profile->memory, sorted);
	return rank;
}

const struct fold *next_fold(const struct psample_table *folds,
			     const struct fold *fold)
{
	if (fold->first_child)
		return fold_at(folds, fold->first_child);
	while (fold && !fold->next_sibling)
		fold = fold_at(folds, fold->parent);
	return fold ? fold_at(folds, fold->next_sibling) : NULL;
}
