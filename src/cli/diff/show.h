#ifndef DIFF_SHOW_H
#define DIFF_SHOW_H

#include "cli/views/print.h"
#include "compare.h"

/* The warnings of both sides are OLD's. @rows of 0 means all. */
void show_changes(struct output *out, struct comparison *comparison,
		  unsigned rows);
void show_changes_json(struct output *out, const struct comparison *comparison);

/* A flame graph of NEW, coloured by what changed. */
void show_changes_svg(struct output *out, struct comparison *comparison,
		      bool merge_threads);

/* A line about one of the captures. */
const char *describe_side(struct comparison *comparison, enum side side);

/* Of its cost, such as "+12.5%" or "new". */
struct figure growth(const struct comparison *comparison,
		     const struct change *change);

#endif
