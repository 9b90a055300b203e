/* Hands queued chunks to the caller: as they come, or a flight recording. */
#include "capture.h"
#include "window.h"

/* One step. Returns 0, 1 if there is more, -EAGAIN or the callback's error. */
static int psample_deliver(struct psample_capture *capture)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_chunk *chunk;
	int error;

	for (;;) {
		chunk = capture->saved ? capture->saved->next : writer->first;
		if (capture->output.ended)
			chunk = NULL;
		if (!chunk || !psample_output_put(&capture->output, chunk))
			break;
		if (capture->window && chunk->kind != PSAMPLE_CHUNK_END)
			capture->saved = chunk;
		else
			psample_writer_drop(writer, capture->saved);
	}
	error = psample_output_flush(&capture->output, !chunk);
	return error ? error : chunk != NULL;
}

static int psample_deliver_all(struct psample_capture *capture)
{
	int error;

	while ((error = psample_deliver(capture)) > 0)
		;
	return error;
}

int psample_stream(struct psample_capture *capture)
{
	struct psample_log *log = &capture->stage.setup->log;
	int error = 0;

	if (!capture->window && !capture->write_error &&
	    (capture->writer.first || capture->blocked || capture->streaming))
		error = psample_deliver(capture);
	capture->blocked = error == -EAGAIN;
	if (error < 0 && !capture->blocked) {
		capture->write_error = error;
		psample_say(log, error, PSAMPLE_DIAG_WRITE_FAILED, "",
			    (uint64_t)-error, 0);
		capture->writer.failed = 1;
	}
	if (capture->writer.failed)
		psample_tell(log, -ENOMEM, PSAMPLE_DIAG_CAPTURE_FULL);
	return capture->streaming = error > 0;
}

void psample_trim_window(struct psample_capture *capture)
{
	struct psample_setup *setup = capture->stage.setup;
	uint64_t end = capture->totals[PSAMPLE_STAT_END],
		 length = capture->window / 1000;

	if (capture->window && !capture->saving &&
	    psample_window_trim(
		    &capture->writer, end > length ? end - length : 0,
		    psample_share_of(&setup->memory, PSAMPLE_FOR_WINDOW)))
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_WINDOW_SHORT);
}

/* After an error the rest goes here, so that the next save is whole. */
static long psample_discard(void *context, const void *data, size_t size)
{
	(void)context;
	(void)data;
	return (long)size;
}

int psample_capture_save(struct psample_capture *capture,
			 struct psample_pipeline *pipeline,
			 psample_write_fn *write, void *context)
{
	uint64_t stats[PSAMPLE_NR_STATS];
	int error;

	if (!capture || !capture->window || pipeline->phase == PSAMPLE_NEW)
		return -EINVAL;
	if (!capture->saving) {
		if (pipeline->phase == PSAMPLE_RUNNING)
			psample_drain(pipeline, UINT64_MAX);
		psample_broadcast(pipeline, PSAMPLE_RECORD_FLUSH);
		if (pipeline->phase != PSAMPLE_FINISHED)
			psample_capture_flush(capture, pipeline->now);
		psample_window_sum(&capture->writer, stats);
		psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END, stats);
		if (capture->writer.failed)
			return -ENOMEM;
		psample_output_begin(&capture->output);
		capture->saving = 1;
	}
	capture->output.write = write;
	capture->output.context = context;
	error = psample_deliver_all(capture);
	if (error != -EAGAIN) {
		capture->output.write = psample_discard;
		psample_deliver_all(capture);
		capture->saving = 0;
		capture->saved = NULL;
	}
	return error;
}
