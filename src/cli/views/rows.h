/* Self and total counts for each value of a set of keys. */
#ifndef VIEWS_ROWS_H
#define VIEWS_ROWS_H

#include "calls.h"

/* What is not among the keys is zero. */
struct row {
	const char *path, *name; /* of its module and its function */
	uint32_t group_id;
	/* The key ends here. */
	uint32_t nr_open; /* its calls on the path being walked */
	struct group group;
	const struct function *function; /* one of those that it holds */
	struct weight self, total;	 /* recursion counts once */
	uint64_t unnamed;		 /* its own samples with no name */
	uint64_t rank;
};

/* Fills @rows, hottest first; the caller frees the table. */
void make_rows(struct psample_table *rows, struct profile *profile,
	       unsigned keys, bool by_total);

#endif
