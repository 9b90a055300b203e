#include "folds.h"

enum {
	/* One that takes a fiftieth of the whole is not folded with the unlike.
	 */
	STANDS_OUT = 50
};

static struct fold *fold_at(const struct psample_table *folds, uint32_t id)
{
	return psample_table_at(folds, id);
}

static uint32_t find_fold(struct psample_table *folds,
			  const struct process *process, uint32_t parent,
			  uint64_t whole_us)
{
	struct fold key = { .name = process->name,
			    .parent = parent,
			    .waited_for = process->waited_for };
	uint32_t known = folds->array.count, id;
	struct fold *outer;

	if (lifetime_of(process) >= whole_us / STANDS_OUT)
		key.line = process->line;
	id = table_add(folds, &key);
	outer = fold_at(folds, parent);
	if (id <= known || !outer)
		return id;
	if (outer->last_child)
		fold_at(folds, outer->last_child)->next_sibling = id;
	else
		outer->first_child = id;
	outer->last_child = id;
	return id;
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
	struct profile *profile = processes->profile;
	/* By depth: the folds of the latest process and of its ancestors. */
	uint32_t *path = profile_alloc(profile, processes->tree.count + 2,
				       sizeof(*path));
	uint64_t whole_us = 0;

	TABLE_INIT(folds, profile, struct fold, waited_for);
	FOR_EACH_PROCESS(process, processes)
	whole_us += process->delay_us;
	if (!whole_us)
		whole_us = profile->elapsed;
	FOR_EACH_PROCESS(process, processes)
	{
		uint32_t id = find_fold(folds, process, path[process->depth],
					whole_us);

		path[process->depth + 1] = id;
		add_to_fold(fold_at(folds, id), process);
	}
	rank_folds(folds);
	psample_free(&profile->memory, path);
}
