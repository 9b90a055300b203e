/*
 * Samples that the caller takes itself, for a handle from psample_create().
 * This is no part of psample.h, and takes no lock.
 */
#ifndef PSAMPLE_SAMPLER_FEED_H
#define PSAMPLE_SAMPLER_FEED_H

#include "handle.h"

/*
 * Learns a thread's name and mappings, so call it while they stand still. No
 * record tells of an exec or a new library: the caller does, with @remapped.
 */
void psample_feed_thread(struct psample *ps, const struct psample_sample *who,
			 int remapped);

/* Counts @sample, on the stack that @snapshot leads to. */
void psample_feed(struct psample *ps, struct psample_sample *sample,
		  const struct psample_snapshot *snapshot);

void psample_feed_exit(struct psample *ps, uint32_t tid);

#endif
