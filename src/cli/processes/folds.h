/* The tree of processes with its repeats folded, as in "grep, 212 times". */
#ifndef PROCESSES_FOLDS_H
#define PROCESSES_FOLDS_H

#include "processes.h"

/* Processes of one name, whose parents are all in one fold. */
struct fold {
	const char *name;
	const char *line; /* of those that stand out, and so are kept apart */
	uint32_t parent;  /* an ID in the table, or 0 */
	uint32_t waited_for;
	/* The key ends here. */
	const struct process *first;
	uint32_t count, first_child, last_child, next_sibling;
	bool lines_differ, still_runs;
	uint64_t wall_us, alone_us, delay_us, cpu_us, cpu_with_children_us;
	uint64_t peak_kib;
	uint64_t rank; /* how much it, or one below it, deserves a row */
};

/* Fills @folds, with each parent before its children. */
void fold_processes(struct psample_table *folds, struct processes *processes);

/* These two go through them in the order of the tree, and then give NULL. */
static inline const struct fold *first_fold(const struct psample_table *folds)
{
	return psample_table_at(folds, !!folds->array.count);
}

const struct fold *next_fold(const struct psample_table *folds,
			     const struct fold *fold);

/* Pointers to the folds, and then NULL. The caller frees them. */
const struct fold **sort_folds(struct profile *profile,
			       const struct psample_table *folds,
			       int (*compare)(const void *, const void *));

/* The rank that at most @rows folds are above; 0 rows means any number. */
uint64_t rank_to_pass(struct profile *profile,
		      const struct psample_table *folds, unsigned rows);

#endif
