#include "drain.h"

enum {
	/* Early ticks come soon, to open programs' files before they vanish. */
	PSAMPLE_FIRST_TICK = 50000000,
	PSAMPLE_LATE_POLL = 200000000,
	PSAMPLE_EFFORT_PER_LOOK = 32 * PSAMPLE_PACE /* at the clock */
};

uint64_t psample_broadcast(struct psample_pipeline *pipeline,
			   enum psample_record_type type)
{
	return psample_announce(pipeline->setup.stages, type, pipeline->now);
}

/* Moves on to @time, and ends the slice if that lies past it. */
static void psample_advance(struct psample_pipeline *pipeline, uint64_t time)
{
	const struct psample_setup *setup = &pipeline->setup;

	if (time >= pipeline->slice_end) {
		pipeline->now =
			time - (time - setup->origin) % setup->slice_length;
		pipeline->slice_end = pipeline->now + setup->slice_length;
		psample_broadcast(pipeline, PSAMPLE_RECORD_SLICE);
	}
	pipeline->now = PSAMPLE_MAX(pipeline->now, time);
}

int psample_drain(struct psample_pipeline *pipeline, uint64_t deadline)
{
	struct psample_source *source = pipeline->source;
	struct psample_record record;
	unsigned effort = 0;

	pipeline->deadline = deadline;
	while (pipeline->looked_at < deadline) {
		memset(&record, 0, sizeof(record));
		if (!source->next(source, &record)) {
			psample_advance(pipeline, source->drained_to);
			return 0;
		}
		psample_advance(pipeline, record.time);
		record.time = pipeline->now;
		psample_push(pipeline->setup.stages, &record);
		/* A mapping may mean a file to open, and a stack a walk. */
		effort += record.type == PSAMPLE_RECORD_MMAP || record.stack ?
				  6 :
				  1;
		if (effort < PSAMPLE_EFFORT_PER_LOOK)
			continue;
		pipeline->looked_at = psample_now(PSAMPLE_THREAD_TIME);
		effort = 0;
	}
	return 1;
}

static void psample_pipeline_begin(struct psample_pipeline *pipeline)
{
	struct psample_setup *setup = &pipeline->setup;

	pipeline->now = psample_now(PSAMPLE_MONOTONIC);
	if (pipeline->phase != PSAMPLE_NEW)
		return;
	setup->origin = pipeline->now - pipeline->now % PSAMPLE_MILLISECOND;
	pipeline->slice_end = setup->origin + setup->slice_length;
	pipeline->tick = PSAMPLE_FIRST_TICK;
	pipeline->next_tick = pipeline->now + pipeline->tick;
}

/*
 * /proc is read once the events run, so that no change falls between the two.
 * But all of it would overflow the rings, and for a region of our own program
 * the reading would be sampled.
 */
void psample_pipeline_start(struct psample_pipeline *pipeline)
{
	int first = pipeline->phase == PSAMPLE_NEW;
	int scan_first = !first || pipeline->setup.scope == PSAMPLE_WHOLE_CPUS;

	if (scan_first)
		psample_broadcast(pipeline, PSAMPLE_RECORD_SCAN);
	psample_pipeline_begin(pipeline);
	pipeline->phase = PSAMPLE_RUNNING;
	psample_broadcast(pipeline, PSAMPLE_RECORD_START);
	if (first && pipeline->setup.on_exec && !pipeline->setup.cpu_wide)
		return;
	pipeline->source->start(pipeline->source);
	if (!scan_first && !pipeline->setup.on_exec)
		psample_broadcast(pipeline, PSAMPLE_RECORD_SCAN);
}

void psample_pipeline_stop(struct psample_pipeline *pipeline)
{
	if (pipeline->phase != PSAMPLE_RUNNING)
		return;
	pipeline->source->stop(pipeline->source);
	psample_drain(pipeline, UINT64_MAX);
	pipeline->phase = PSAMPLE_STOPPED;
	psample_broadcast(pipeline, PSAMPLE_RECORD_STOP);
}

void psample_pipeline_finish(struct psample_pipeline *pipeline)
{
	if (pipeline->phase == PSAMPLE_NEW)
		psample_pipeline_begin(pipeline);
	psample_pipeline_stop(pipeline);
	if (pipeline->phase != PSAMPLE_FINISHED)
		psample_broadcast(pipeline, PSAMPLE_RECORD_FINISH);
	pipeline->phase = PSAMPLE_FINISHED;
}

/* A caller that ignores the descriptor and comes seldom must keep up too. */
static uint64_t psample_poll_deadline(struct psample_pipeline *pipeline)
{
	uint64_t since = pipeline->behind_since;
	uint64_t late = since ? psample_now(PSAMPLE_MONOTONIC) - since : 0;

	pipeline->looked_at = psample_now(PSAMPLE_THREAD_TIME);
	return pipeline->looked_at + (late > PSAMPLE_LATE_POLL ?
					      late / 8 :
					      (uint64_t)PSAMPLE_POLL_TIME);
}

uint64_t psample_pipeline_serve(struct psample_pipeline *pipeline)
{
	uint64_t deadline = psample_poll_deadline(pipeline);
	int running = pipeline->phase == PSAMPLE_RUNNING;
	int behind = running && psample_drain(pipeline, deadline);
	uint64_t delay = 0, due;

	if (running && !behind && pipeline->now >= pipeline->next_tick) {
		psample_broadcast(pipeline, PSAMPLE_RECORD_TICK);
		pipeline->tick =
			PSAMPLE_MIN(2 * pipeline->tick, PSAMPLE_SECOND);
		pipeline->next_tick = pipeline->now + pipeline->tick;
	}
	/* The core's stages put off no work. */
	if (PSAMPLE_WHOLE)
		delay = psample_announce(pipeline->setup.stages,
					 PSAMPLE_RECORD_WORK, deadline);
	pipeline->behind_since =
		behind || delay == 1 ? psample_now(PSAMPLE_MONOTONIC) : 0;
	if (!running)
		return delay;
	/* One wake-up serves for the tick and the slice. */
	pipeline->next_tick =
		PSAMPLE_MIN(pipeline->next_tick, pipeline->slice_end);
	due = pipeline->next_tick;
#ifndef PSAMPLE_IN_HEADER
	if (pipeline->source->due)
		due = PSAMPLE_MIN(due, pipeline->source->due);
#endif
	due = behind || due <= pipeline->now ? 1 : due - pipeline->now;
	return delay && delay < due ? delay : due;
}
