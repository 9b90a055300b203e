/* What heads a report, and the columns that its text forms share. */
#ifndef VIEWS_SUMMARY_H
#define VIEWS_SUMMARY_H

#include "views.h"

enum {
	MAX_SUMMARY_LINES = 5 + PSAMPLE_NR_OUTCOMES
};

/* What was measured and how well, in @lines; returns their number. */
unsigned summarize(struct profile *profile, const char **lines);

void print_warnings(struct output *out, const struct profile *profile);

/* The warnings, the summary, and each CPU's shares. */
void print_summary(struct output *out, struct profile *profile);

/* The user stacks that were walked, whole or not. */
uint64_t stacks_walked(const struct profile *profile);

/* A CPU's time in samples, which may be more than it gave. */
uint64_t cpu_time(const struct profile *profile, const struct cpu *cpu);

/*
 * Starts a line with the shares of @self, unless it is NULL, and of @total; or
 * with their titles if @total is NULL. Returns the columns that they took.
 */
unsigned print_shares(const struct view *view, const struct weight *self,
		      const struct weight *total);

#endif
