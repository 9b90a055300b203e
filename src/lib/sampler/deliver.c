/* Hands queued chunks to the caller: as they come, or a flight recording. */
#include "../profile/window.h"
#include "handle.h"

/* Returns 0, -EAGAIN or the write callback's error. */
static int psample_deliver(struct psample_capture *capture)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_chunk *chunk;
	int error;

	do {
		chunk = capture->saved ? capture->saved->next : writer->first;
		if (capture->output.ended)
			chunk = NULL;
		error = 0;
		if (!chunk || !psample_output_put(&capture->output, chunk))
			error = psample_output_flush(&capture->output, !chunk);
		else if (capture->window && chunk->kind != PSAMPLE_CHUNK_END)
			capture->saved = chunk;
		else
			psample_writer_drop(writer, capture->saved);
	} while (chunk && !error);
	capture->blocked = error != 0;
	return error;
}

int psample_stream(struct psample *ps)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	if (!capture || capture->window ||
	    !(capture->writer.first || capture->blocked))
		return 0;
	if (!capture->write_error) {
		error = psample_deliver(capture);
		if (!error || error == -EAGAIN)
			return error;
		capture->write_error = error;
	}
	psample_say(&ps->log, capture->write_error,
		    "the capture cannot be written (error %d), so it ends here",
		    -capture->write_error);
	return capture->write_error;
}

void psample_trim_window(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;
	uint64_t end = ps->stats[PSAMPLE_STAT_END],
		 length = capture->window / 1000;

	if (psample_window_trim(&capture->writer,
				end > length ? end - length : 0,
				3 * ps->profile.eighth))
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"the flight recording is shorter than was asked for; allow more memory (--memory)");
}

static void psample_begin_save(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;
	uint64_t stats[PSAMPLE_NR_STATS];

	if (ps->phase != PSAMPLE_FINISHED) {
		uint64_t now;

		psample_drain(ps);
		now = psample_present(ps);
		if (psample_off_cpu(ps))
			psample_charge_waits(ps, now);
		psample_end_epoch(ps, now);
	}
	psample_window_sum(&capture->writer, stats);
	psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END, stats);
	psample_output_begin(&capture->output);
	capture->saving = 1;
}

/*
 * After an error, the rest goes the same way, so that the next save is whole.
 */
static long psample_discard(void *context, const void *data, size_t size)
{
	(void)context;
	(void)data;
	return (long)size;
}

int psample_save(struct psample *ps, psample_write_fn *write, void *context)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	if (!PSAMPLE_WITH_CAPTURE)
		return -EOPNOTSUPP;
	psample_lock(ps);
	if (!capture || !capture->window || ps->phase == PSAMPLE_NEW)
		return psample_unlock(ps, -EINVAL);
	if (!capture->saving)
		psample_begin_save(ps);
	capture->output.write = write;
	capture->output.context = context;
	error = psample_deliver(capture);
	if (error != -EAGAIN) {
		capture->output.write = psample_discard;
		psample_deliver(capture);
		capture->saving = 0;
		capture->saved = NULL;
	}
	return psample_unlock(ps, error);
}
