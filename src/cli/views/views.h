/* The forms of a report. Each writes a selected profile to an output. */
#ifndef VIEWS_VIEWS_H
#define VIEWS_VIEWS_H

#include "calls.h"
#include "print.h"

struct view {
	struct profile *profile;
	struct output *out;
	unsigned keys;	   /* as given to --sort, or 0 */
	unsigned rows;	   /* at most this many; 0 means all */
	uint64_t least;	   /* leaves out what has a smaller total */
	const char *focus; /* the functions of --callers or --callees */
	bool bottom_up, by_total;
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

/* The keys of a top-down tree: those given, or else the command. */
static inline unsigned tree_keys(const struct view *view)
{
	unsigned keys = view->keys & ((1 << BY_MODULE) - 1);

	return keys | 1 << BY_COMM | 1 << BY_FUNCTION;
}

#endif
