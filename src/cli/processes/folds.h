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

#endif
