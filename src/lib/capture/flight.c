/* A writer's queue as a flight recorder: the last seconds, kept in memory. */
#include "capture.h"

static int psample_is_counted(const struct psample_chunk *chunk)
{
	return chunk->kind == PSAMPLE_CHUNK_COUNTS ||
#ifndef PSAMPLE_IN_HEADER
	       chunk->kind == PSAMPLE_CHUNK_PROCESSES ||
	       chunk->kind == PSAMPLE_CHUNK_READINGS ||
#endif
	       chunk->kind == PSAMPLE_CHUNK_UNSAMPLED ||
	       chunk->kind == PSAMPLE_CHUNK_WAITS ||
	       chunk->kind == PSAMPLE_CHUNK_SPANS ||
	       chunk->kind == PSAMPLE_CHUNK_SLICE;
}

/*
 * Forgets the slices that ended by @horizon, unless that would be all. Returns
 * the end of the oldest that is left, or else 0.
 */
static uint64_t psample_window_cut(struct psample_writer *writer,
				   uint64_t horizon)
{
	struct psample_chunk *start = writer->first, *before = NULL, *chunk;

	while (start && !(psample_is_counted(start) && start->time > horizon))
		start = start->next;
	if (!start)
		return 0;
	/* The rest need their epoch's definitions, but no earlier counts. */
	while ((chunk = before ? before->next : writer->first) != start) {
		if (chunk->epoch != start->epoch || psample_is_counted(chunk))
			psample_writer_drop(writer, before);
		else
			before = chunk;
	}
	return start->time;
}

void psample_trim_window(struct psample_capture *capture)
{
	struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	size_t budget = psample_share_of(&setup->memory, PSAMPLE_FOR_WINDOW);
	uint64_t end = capture->totals[PSAMPLE_STAT_END];
	uint64_t length = capture->window / 1000;

	if (!capture->window || capture->saving_to)
		return;
	end = psample_window_cut(writer, end > length ? end - length : 0);
	while (end && writer->queued > budget &&
	       (end = psample_window_cut(writer, end)))
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_WINDOW_SHORT);
}

/* Queues the chunk that ends a save, with the sum of the slices' figures. */
static void psample_write_window_end(struct psample_writer *writer)
{
	uint64_t stats[PSAMPLE_NR_STATS] = { 0 };
	const struct psample_chunk *chunk;
	int first = 1;

	for (chunk = writer->first; chunk; chunk = chunk->next) {
		struct psample_cursor cur =
			psample_cursor_over(chunk + 1, chunk->size);

		if (chunk->kind != PSAMPLE_CHUNK_SLICE)
			continue;
		while (psample_more(&cur)) {
			uint64_t key = psample_get_uleb(&cur) / 2;
			uint64_t value = psample_get_uleb(&cur);

			if (key != PSAMPLE_STAT_START || first)
				stats[key] += value;
		}
		stats[PSAMPLE_STAT_END] = chunk->time;
		first = 0;
	}
	psample_write_stats(writer, PSAMPLE_CHUNK_END, stats);
}

int psample_capture_save(struct psample_capture *capture,
			 struct psample_pipeline *pipeline,
			 psample_write_fn *write, void *context)
{
	int error;

	if (!capture || !capture->window || pipeline->phase == PSAMPLE_NEW)
		return -EINVAL;
	if (!capture->saving_to) {
		if (pipeline->phase == PSAMPLE_RUNNING)
			psample_drain(pipeline, UINT64_MAX);
		psample_broadcast(pipeline, PSAMPLE_RECORD_FLUSH);
		if (pipeline->phase != PSAMPLE_FINISHED)
			psample_capture_flush(capture, pipeline->now);
		capture->saving_to = capture->writer.last;
		psample_write_window_end(&capture->writer);
		if (capture->writer.failed) {
			capture->saving_to = NULL;
			return -ENOMEM;
		}
		psample_output_begin(&capture->output);
	}
	capture->output.write = write;
	capture->output.context = context;
	do
		error = psample_output_step(&capture->output, &capture->writer);
	while (error > 0);
	if (error != -EAGAIN) {
		/* The recording goes on, so its end has to go. */
		psample_writer_drop(&capture->writer, capture->saving_to);
		capture->saving_to = NULL;
	}
	return error;
}
