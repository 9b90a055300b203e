/* The forms of a report. Each writes a selected profile to an output. */
#ifndef VIEWS_VIEWS_H
#define VIEWS_VIEWS_H

#include "calls.h"
#include "print.h"

struct view {
	struct profile *profile;
	struct output *out;
	unsigned keys;	/* as given to --sort, or 0 */
	unsigned rows;	/* at most this many; 0 means all */
	unsigned limit; /* --percent-limit, in thousandths of a percent */
	uint64_t least; /* the same as a weight: smaller totals are left out */
	const bool *focus; /* by function ID: those of --callers or --callees */
	bool bottom_up, by_total, merge_threads;
	bool has_rows;	  /* --rows was given */
	bool every_event; /* a table gets a column for each */
};

void show_text(const struct view *view);
void show_tree(const struct view *view);
void show_json(const struct view *view);
void show_folded(const struct view *view);
void show_svg(const struct view *view);
void show_pprof(const struct view *view);
void show_perf(const struct view *view);

/* The JSON member "warnings". */
void json_warnings(struct output *out, const struct profile *profile);

/* The keys of a top-down tree: those given, and the command. */
static inline unsigned tree_keys(const struct view *view)
{
	unsigned keys = view->keys & GROUP_KEYS;

	return keys | (ON_HOST && view->merge_threads ? 0 : 1 << BY_COMM) |
	       1 << BY_FUNCTION;
}

#endif
