/* report --stalls, and the threads' lanes in a chart. */
#ifndef STALLS_STALLS_H
#define STALLS_STALLS_H

#include "cli/chart/chart.h"
#include "cli/read/select.h"
#include "cycles.h"
#include "paths.h"

struct stalls {
	struct extension extension;
	const struct filter *filter;
	struct history history;
	struct paths paths;
	struct cycles cycles;
};

/*
 * Has @profile keep each thread's history as it is read. With @listed, text and
 * JSON show the stalls. @deadline is in microseconds, or 0.
 */
void read_stalls(struct profile *profile, const struct filter *filter,
		 bool listed, uint64_t deadline);

/* The extension's calls, in text.c, json.c and lanes.c. */
void show_stalls_text(struct extension *self, const struct view *view);
void show_stalls_json(struct extension *self, const struct view *view);
void draw_threads(struct extension *self, struct chart *chart);

/* Whether the filters on commands, processes and threads let it by. */
bool wants_track(const struct stalls *stalls, const struct track *track);

#endif
