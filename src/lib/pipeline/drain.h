/* Moves records from the source through the stages, and keeps the time. */
#ifndef PSAMPLE_PIPELINE_DRAIN_H
#define PSAMPLE_PIPELINE_DRAIN_H

#include "stage.h"

enum {
	PSAMPLE_POLL_TIME = 1000000 /* of CPU, in nanoseconds */
};

enum psample_phase {
	PSAMPLE_NEW,
	PSAMPLE_RUNNING,
	PSAMPLE_STOPPED,
	PSAMPLE_FINISHED
};

/* Times are nanoseconds on the monotonic clock. */
struct psample_pipeline {
	struct psample_source *source;
	enum psample_phase phase;
	uint64_t now; /* of the latest record; it never goes back */
	uint64_t slice_end, next_tick, tick;
	uint64_t behind_since;	      /* the last poll, if it left work */
	uint64_t deadline, looked_at; /* the drain's, in CPU time */
	struct psample_setup setup;
};

void psample_pipeline_start(struct psample_pipeline *pipeline);
void psample_pipeline_stop(struct psample_pipeline *pipeline);
void psample_pipeline_finish(struct psample_pipeline *pipeline);

/*
 * Takes the source's records until this thread's CPU time reaches @deadline.
 * Returns whether it left any.
 */
int psample_drain(struct psample_pipeline *pipeline, uint64_t deadline);

/* Drains and works for a bounded time. Returns when to go on, or 0. */
uint64_t psample_pipeline_serve(struct psample_pipeline *pipeline);

/* Tells every stage, and returns the record's count. */
uint64_t psample_broadcast(struct psample_pipeline *pipeline,
			   enum psample_record_type type);

#endif
