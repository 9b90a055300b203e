/* Self and total amounts for each value of a set of keys. */
#ifndef VIEWS_ROWS_H
#define VIEWS_ROWS_H

#include "views.h"

/* What is not among the keys is zero. */
struct row {
	const char *path, *label; /* of its module and its group */
	uint32_t function_id;
	/* The key ends here. */
	uint32_t nr_open; /* its calls on the path being walked */
	struct group group;
	const struct function *function; /* one of those that it holds */
	struct amount self, total;	 /* recursion counts once */
	uint64_t unnamed;		 /* its own samples with no name */
	uint64_t rank;
	/* With .every_event, its share of each in hundredths of a percent. */
	uint16_t shares[MAX_EVENTS];
};

struct rows {
	struct psample_array shown; /* hottest first */
	uint32_t nr_hidden;	    /* by --rows and --percent-limit */
};

void make_rows(struct rows *rows, const struct view *view, unsigned keys);
void free_rows(struct rows *rows, const struct view *view);

#endif
