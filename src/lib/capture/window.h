/* A writer's queue as a flight recorder: the last seconds, kept in memory. */
#ifndef PSAMPLE_PROFILE_WINDOW_H
#define PSAMPLE_PROFILE_WINDOW_H

#include "writer.h"

/*
 * Forgets the slices that ended by @horizon, and then the oldest until the
 * queue fits @budget, but never the newest. Returns whether it had to do that.
 */
int psample_window_trim(struct psample_writer *writer, uint64_t horizon,
			size_t budget);

/* Adds up the figures of the slices that are left. */
void psample_window_sum(const struct psample_writer *writer, uint64_t *stats);

#endif
