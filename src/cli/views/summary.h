/* What heads a report. */
#ifndef VIEWS_SUMMARY_H
#define VIEWS_SUMMARY_H

#include "views.h"

enum {
	MAX_SUMMARY_LINES = 5 + 2 * MAX_EVENTS + PSAMPLE_NR_OUTCOMES
};

/* What was measured and how well, in @lines; returns their number. */
unsigned summarize(struct profile *profile, const char **lines);

void print_warnings(struct output *out, const struct profile *profile);

/* The warnings, the summary, and each CPU's shares. */
void print_summary(struct output *out, struct profile *profile);

/* The user stacks that were walked, whole or not. */
uint64_t stacks_walked(const struct profile *profile);

/* How many samples of @event would have stood for @weight. */
uint64_t samples_worth(const struct event *event, uint64_t weight);

/* Such as "12.5 ms" for a clock, or "340 page-faults". */
const char *weight_text(struct profile *profile, const struct event *event,
			uint64_t weight);

#endif
