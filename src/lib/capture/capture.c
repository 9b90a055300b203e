/* Counts into slices, and ends slices and epochs: that keeps memory flat. */
#include "capture.h"
#include "../base/format.h"

enum {
	PSAMPLE_EPOCH_SECONDS = 60,
	/* A flight recorder holds up to an epoch more than its window. */
	PSAMPLE_FLIGHT_EPOCH_SECONDS = 20,
	PSAMPLE_SLICES_PER_WINDOW = 16,
	PSAMPLE_SHORTEST_SLICE_MS = 20,
	PSAMPLE_LEAST_WORK = 200000,   /* ns, even if walks took the poll */
	PSAMPLE_WRITE_RETRY = 50000000 /* behind a slow line */
};

/* Names are kept for the next epoch, unless they may change or crowd it. */
static void psample_clear_epoch(struct psample_capture *capture)
{
	struct psample_memory *memory = &capture->stage.setup->memory;
	int crowded = psample_room(memory) <
		      2 * psample_share_of(memory, PSAMPLE_FOR_EPOCH);
	struct psample_epoch *epoch = &capture->epoch;
	const struct psample_epoch_module *entry;
	uint32_t id;

	for (id = 1; (entry = psample_epoch_module_at(capture, id)); id++)
		if (crowded || entry->module->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_module_forget(entry->module, memory);
	psample_table_free(&epoch->modules);
	psample_table_free(&epoch->frames);
	psample_table_free(&epoch->functions);
	epoch->threads = epoch->stacks = epoch->diagnostics = 0;
	epoch->span_names = 0;
	epoch->begun = capture->epoch_is_ending = 0;
	epoch->number++;
}

/*
 * Hands some of the queue to the write callback, unless it is a flight
 * recording. Returns whether it could go on at once.
 */
static int psample_stream(struct psample_capture *capture)
{
	struct psample_log *log = &capture->stage.setup->log;
	int error = 0;

	if (!capture->window && !capture->write_error &&
	    (capture->writer.first || capture->blocked || capture->streaming))
		error = psample_output_step(&capture->output, &capture->writer);
	capture->blocked = error == -EAGAIN;
	if (error < 0 && !capture->blocked) {
		capture->write_error = error;
		psample_say(log, error, PSAMPLE_DIAG_WRITE_FAILED, "",
			    (uint32_t)-error, 0);
		capture->writer.failed = 1;
	}
	if (capture->writer.failed)
		psample_tell(log, -ENOMEM, PSAMPLE_DIAG_CAPTURE_FULL);
	return capture->streaming = error > 0;
}

/* Advances the jobs. Names yield to counts only between modules. */
static int psample_capture_step(struct psample_capture *capture)
{
	struct psample_names_job *names = &capture->names;

	if (capture->streaming) {
		psample_stream(capture);
	} else if (capture->job.tree && !names->begun) {
		if (psample_slice_step(capture))
			return 1;
		psample_tree_free(&capture->old_tree);
		psample_trim_window(capture);
		psample_stream(capture);
		names->module = 1;
	} else if (!psample_names_step(capture)) {
		if (capture->epoch_is_ending)
			psample_clear_epoch(capture);
		return 0;
	}
	return 1;
}

static void psample_capture_complete(struct psample_capture *capture)
{
	while (psample_capture_step(capture))
		;
}

static int psample_capture_is_busy(const struct psample_capture *capture)
{
	return capture->job.tree || capture->epoch_is_ending;
}

/* The new tree is already taking samples while the old one is written. */
static void psample_end_epoch(struct psample_capture *capture, uint64_t time)
{
	if (psample_capture_is_busy(capture))
		psample_capture_complete(capture);
	capture->old_tree = capture->profile->tree;
	psample_table_free(&capture->old_tree.counts.table);
	psample_tree_init(&capture->profile->tree,
			  &capture->stage.setup->memory);
	psample_slice_freeze(capture, &capture->old_tree, time);
	capture->epoch_is_ending = 1;
	capture->epoch_start = time;
}

void psample_capture_flush(struct psample_capture *capture, uint64_t time)
{
	psample_capture_complete(capture);
	psample_slice_freeze(capture, &capture->profile->tree, time);
	psample_names_recall_jit(capture);
	capture->flushing = 1;
	psample_capture_complete(capture);
	capture->flushing = 0;
	psample_write_header(capture);
}

/* Behind a slow line or a long job, the slice just grows longer. */
static void psample_end_slice(struct psample_capture *capture, uint64_t time)
{
	uint64_t seconds = capture->window ? PSAMPLE_FLIGHT_EPOCH_SECONDS :
					     PSAMPLE_EPOCH_SECONDS;

	if (capture->blocked || capture->epoch_is_ending)
		return;
	/* Only a caller that polls seldom has several slices in its rings. */
	if (capture->job.tree && capture->slice.stats[PSAMPLE_STAT_WAKEUPS])
		return;
	while (capture->job.tree)
		psample_capture_step(capture);
	if (time >= capture->epoch_start + seconds * PSAMPLE_SECOND)
		psample_end_epoch(capture, time);
	else
		psample_slice_freeze(capture, &capture->profile->tree, time);
}

/* An epoch ends early enough to leave room for the next beside it. */
static void psample_watch_memory(struct psample_capture *capture, uint64_t time)
{
	const struct psample_memory *memory = &capture->stage.setup->memory;
	const struct psample_tree *tree = &capture->profile->tree;
	size_t size = psample_tree_size(tree) +
		      capture->slice.counts.table.array.count *
			      sizeof(struct psample_count);
	size_t most = psample_share_of(
		memory,
		capture->window ? PSAMPLE_FOR_FLIGHT_EPOCH : PSAMPLE_FOR_EPOCH);
	/* Ending it now would mean finishing the jobs at once. */
	size_t grace = psample_capture_is_busy(capture) ? most / 4 : 0;

	if ((size < most + grace && !psample_tree_is_full(tree)) ||
	    time <= capture->epoch_start ||
	    (capture->blocked &&
	     capture->writer.queued >
		     psample_share_of(memory, PSAMPLE_FOR_OUTPUT)))
		return;
	psample_end_epoch(capture, time);
	/* If memory is short, the job cannot wait for its turn. */
	while (capture->job.tree && psample_room(memory) < 2 * most)
		psample_capture_step(capture);
}

static void psample_capture_sample(struct psample_capture *capture,
				   const struct psample_record *sample)
{
	struct psample_count entry = { { sample->thread_id, sample->stack_id,
					 (uint16_t)sample->cpu,
					 (uint8_t)sample->state,
					 (uint8_t)sample->event },
				       0,
				       psample_span_id(capture, sample->span),
				       0,
				       0 },
			     *kept;
	struct psample_tallies *counts = &capture->slice.counts;
	uint64_t *stats = capture->slice.stats;

	if (capture->flags & PSAMPLE_FLAG_TIMELINE &&
	    !(capture->flags & PSAMPLE_FLAG_INTERVALS &&
	      psample_is_waiting(sample->state)) &&
	    sample->time > capture->slice_start &&
	    !psample_memory_is_low(counts->table.memory))
		entry.time = (uint32_t)((sample->time - capture->slice_start) /
					1000);
	kept = (struct psample_count *)psample_table_get(&counts->table,
							 &entry);
	psample_count_on(counts, kept, sample);
	if (!kept)
		psample_tell(&capture->stage.setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_PROFILE_FULL);
	if (!kept || !sample->stack_id)
		stats[PSAMPLE_STAT_OTHER] += sample->count;
	if (sample->outcome)
		stats[PSAMPLE_STAT_OUTCOMES + sample->outcome - 1] +=
			sample->count;
	if (psample_is_waiting(sample->state)) {
		stats[PSAMPLE_STAT_WAITING] += sample->count;
		return;
	}
	stats[PSAMPLE_STAT_SAMPLES] += sample->count;
	stats[PSAMPLE_STAT_EVENTS] += sample->event ? 0 : sample->weight;
	psample_watch_memory(capture, sample->time);
}

static void psample_write_unsampled(struct psample_capture *capture,
				    const struct psample_record *record)
{
	struct psample_writer *writer = &capture->writer;
	/* It must reach back over a slice that has yet to be written. */
	uint64_t start = capture->job.tree ?
				 capture->job.slice.stats[PSAMPLE_STAT_START] :
				 capture->totals[PSAMPLE_STAT_END];
	uint64_t end = (PSAMPLE_MAX(record->time, capture->slice_start) -
			capture->stage.setup->origin) /
		       1000;

	psample_write_header(capture);
	writer->open.time = end;
	psample_write_chunk(writer, PSAMPLE_CHUNK_UNSAMPLED);
	psample_write_number(writer, start);
	psample_write_number(writer, end - start);
	psample_write_number(writer, record->event);
	psample_write_number(writer, (unsigned)(record->cpu + 1));
	psample_write_number(writer, record->weight);
	psample_write_chunk(writer, 0);
}

static void psample_capture_begin(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;

	if (capture->date)
		return;
	capture->date = psample_now(PSAMPLE_REALTIME) + 1;
	capture->epoch_start = capture->slice_start = setup->origin;
	capture->flags |= (setup->stacks ? PSAMPLE_FLAG_STACKS : 0) |
			  (setup->off_cpu ? PSAMPLE_FLAG_OFF_CPU : 0) |
			  (setup->scope == PSAMPLE_WHOLE_CPUS ?
				   PSAMPLE_FLAG_WHOLE_CPUS :
				   0);
	psample_write_header(capture);
	while (psample_stream(capture))
		;
}

/* Returns the delay after which it wants to go on, or 0. */
static uint64_t psample_capture_work(struct psample_capture *capture,
				     uint64_t deadline)
{
	uint64_t now = psample_now(PSAMPLE_THREAD_TIME);
	int more;

	capture->slice.stats[PSAMPLE_STAT_WAKEUPS] += !capture->stopped;
	/* A long step should not follow a long walk, but waits only once. */
	capture->put_off = PSAMPLE_EMBEDDED && !capture->put_off &&
			   !capture->patient && !capture->stopped &&
			   now > deadline &&
			   now - deadline > PSAMPLE_LEAST_WORK;
	if (capture->put_off)
		return 1;
	deadline = PSAMPLE_MAX(deadline, now + PSAMPLE_LEAST_WORK);
	while ((more = psample_capture_step(capture)) &&
	       psample_now(PSAMPLE_THREAD_TIME) < deadline)
		;
	/* Each pause costs a console some lines, so names go out together. */
	if (!more || capture->blocked)
		more |= psample_stream(capture);
	return more ? 1 : capture->blocked ? (uint64_t)PSAMPLE_WRITE_RETRY : 0;
}

static void psample_capture_close(struct psample_capture *capture)
{
	struct psample_setup *setup = capture->stage.setup;

	setup->log.keep = NULL;
	while (capture->writer.first)
		psample_writer_drop(&capture->writer, NULL);
	psample_table_free(&capture->epoch.modules);
	psample_clear_epoch(capture);
	psample_table_free(&capture->slice.counts.table);
	psample_array_free(&setup->memory, &capture->slice.intervals);
	psample_table_free(&capture->span_names);
	psample_table_free(&capture->names.jit_frames);
	psample_array_free(&setup->memory, &capture->diagnostics);
}

/* The figure that counts records of that type, or 0. */
static unsigned psample_stat_of(const struct psample_record *record)
{
	switch (record->type) {
	case PSAMPLE_RECORD_DUPLICATE:
		return PSAMPLE_STAT_DUPLICATES;
	case PSAMPLE_RECORD_MMAP:
		return PSAMPLE_STAT_MMAPS;
	case PSAMPLE_RECORD_COMM:
		return PSAMPLE_STAT_COMMS;
	case PSAMPLE_RECORD_FORK:
		return PSAMPLE_STAT_FORKS;
	case PSAMPLE_RECORD_EXIT:
		return PSAMPLE_STAT_EXITS;
	case PSAMPLE_RECORD_SWITCH:
		return record->id ? PSAMPLE_STAT_SWITCHES : 0;
	default:
		return 0;
	}
}

static int psample_capture_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_capture *capture = (struct psample_capture *)stage;
	uint64_t *stats = capture->slice.stats, delay;

	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
		psample_capture_sample(capture, record);
		break;
	case PSAMPLE_RECORD_WAIT:
	case PSAMPLE_RECORD_SPAN:
		if (PSAMPLE_WITH_INTERVALS &&
		    capture->flags & PSAMPLE_FLAG_TIMELINE)
			psample_keep_interval(capture, record);
		break;
	case PSAMPLE_RECORD_DROPPED:
		stats[PSAMPLE_STAT_DROPPED_INTERVALS] += record->count;
		break;
	case PSAMPLE_RECORD_LOST:
	case PSAMPLE_RECORD_THROTTLE:
		stats[record->type == PSAMPLE_RECORD_LOST ?
			      PSAMPLE_STAT_LOST :
			      PSAMPLE_STAT_THROTTLED] += record->count;
		break;
	case PSAMPLE_RECORD_UNSAMPLED:
		psample_capture_begin(capture);
		psample_write_unsampled(capture, record);
		break;
	case PSAMPLE_RECORD_FOUND:
		/* A restart finds the same threads again. */
		stats[record->state ? PSAMPLE_STAT_KERNEL_THREADS :
				      PSAMPLE_STAT_PROC_THREADS] +=
			!capture->stopped;
		stats[PSAMPLE_STAT_PROC_MAPPINGS] +=
			capture->stopped ? 0 : record->count;
		break;
	case PSAMPLE_RECORD_START:
	case PSAMPLE_RECORD_STOP:
		psample_capture_begin(capture);
		capture->stopped = record->type == PSAMPLE_RECORD_STOP;
		break;
	case PSAMPLE_RECORD_SLICE:
		psample_end_slice(capture, record->time);
		break;
	case PSAMPLE_RECORD_WORK:
		delay = psample_capture_work(capture, record->time);
		if (delay && (!record->count || delay < record->count))
			record->count = delay;
		break;
	case PSAMPLE_RECORD_FLUSH:
		psample_capture_complete(capture);
		break;
	case PSAMPLE_RECORD_RESET:
		/* Event 0 may be about to change, so the epoch goes at once. */
		psample_end_epoch(capture, record->time);
		psample_capture_complete(capture);
		break;
	case PSAMPLE_RECORD_MARK:
		psample_tree_mark(&capture->old_tree);
		psample_names_mark(capture);
		break;
	case PSAMPLE_RECORD_FINISH:
		psample_capture_begin(capture);
		psample_capture_flush(capture, record->time);
		if (!capture->window)
			psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END,
					    capture->totals);
		while (psample_stream(capture))
			;
		break;
	case PSAMPLE_RECORD_CLOSE:
		if (PSAMPLE_WITH_CLOSE)
			psample_capture_close(capture);
		break;
	default:
		stats[psample_stat_of(record)] += psample_stat_of(record) != 0;
	}
	return 1;
}

/* A code fits in a byte, and is never 0. */
static void psample_keep_diagnostic(void *keeper, unsigned code,
				    const char *text)
{
	struct psample_capture *capture = (struct psample_capture *)keeper;
	size_t size = strlen(text) + 2;
	char *kept = (char *)psample_array_add(capture->writer.memory,
					       &capture->diagnostics, 1,
					       (uint32_t)size);

	if (kept)
		psample_format(kept, size, "%c%s", (int)code, text);
	else
		capture->writer.failed = 1;
}

struct psample_capture *psample_add_capture(struct psample_setup *setup,
					    const struct psample_config *config)
{
	size_t armor = PSAMPLE_WITH_CONSOLE && config->console ?
			       sizeof(struct psample_armor) :
			       0;
	struct psample_capture *capture =
		(struct psample_capture *)psample_add_stage(
			setup, PSAMPLE_AT_PROFILE + 1, psample_capture_take,
			sizeof(*capture) + armor);
	unsigned slice_ms =
		PSAMPLE_MAX(config->last_ms / PSAMPLE_SLICES_PER_WINDOW,
			    (unsigned)PSAMPLE_SHORTEST_SLICE_MS);
	struct psample_memory *memory = &setup->memory;

	if (!capture)
		return NULL;
	capture->writer.memory = memory;
	capture->output.write = config->write;
	capture->output.context = config->context;
	capture->output.keeps = config->last_ms != 0;
	capture->output.armor = armor ? (struct psample_armor *)(capture + 1) :
					NULL;
	psample_output_begin(&capture->output);
	psample_slice_init(&capture->slice, memory);
	psample_tree_init(&capture->old_tree, memory);
	psample_table_init(&capture->epoch.modules, memory,
			   sizeof(struct psample_epoch_module),
			   sizeof(struct psample_module *));
	psample_table_init(&capture->epoch.frames, memory,
			   sizeof(struct psample_epoch_frame),
			   offsetof(struct psample_epoch_frame, unnamed));
	psample_table_init(&capture->epoch.functions, memory,
			   sizeof(struct psample_epoch_function),
			   offsetof(struct psample_epoch_function, size));
	psample_table_init(&capture->span_names, memory, sizeof(char *),
			   sizeof(char *));
	psample_table_init(&capture->names.jit_frames, memory,
			   sizeof(struct psample_jit_frame),
			   sizeof(uint64_t) + sizeof(struct psample_module *));
	psample_format(capture->title, sizeof(capture->title), "%s",
		       config->title ? config->title : "");
	capture->flags = (config->timeline ? PSAMPLE_FLAG_TIMELINE : 0) |
			 (config->last_ms ? PSAMPLE_FLAG_FLIGHT : 0);
	capture->paced = armor && !config->timeline && !config->last_ms;
	capture->window = config->last_ms * PSAMPLE_MILLISECOND;
	if (capture->window && slice_ms < 1000)
		setup->slice_length = slice_ms * PSAMPLE_MILLISECOND;
	setup->log.keep = psample_keep_diagnostic;
	setup->log.keeper = capture;
	return capture;
}
