/* Keeps a slice's waits and spans, and writes them as I and B chunks. */
#include "../pipeline/interval.h"
#include "capture.h"

enum {
	PSAMPLE_MAX_SPAN_NAMES = 4096
};

/* Its description has its chunk's kind in place of key 0. */
struct psample_kept_interval {
	uint32_t of[PSAMPLE_NR_INTERVAL_KEYS];
	uint32_t values[3]; /* its end and then its step; length; latency */
};

uint32_t psample_span_id(struct psample_capture *capture, const char *name)
{
	struct psample_table *names = &capture->span_names;

	if (!PSAMPLE_WITH_SPANS || !name)
		return 0;
	if (names->array.count == PSAMPLE_MAX_SPAN_NAMES)
		return psample_table_find(names, &name);
	return psample_table_add(names, &name);
}

static uint32_t psample_culprit_id(struct psample_tree *tree,
				   const struct psample_tree_thread *thread)
{
	return thread->tid ? psample_table_add(&tree->threads, thread) + 1 : 0;
}

void psample_keep_interval(struct psample_capture *capture,
			   struct psample_record *record)
{
	const struct psample_interval *interval = record->interval;
	struct psample_memory *memory = capture->writer.memory;
	struct psample_array *list = &capture->slice.intervals;
	struct psample_tree *tree = &capture->profile->tree;
	struct psample_kept_interval *kept = NULL;
	uint32_t unit = psample_time_unit(capture->output.armor);
	uint32_t unit_ns = 1000 * unit;
	uint64_t end = record->time / unit_ns;
	uint32_t *of;

	if (list->count * sizeof(*kept) <
		    psample_share_of(memory, PSAMPLE_FOR_INTERVALS) &&
	    !psample_memory_is_low(memory))
		kept = (struct psample_kept_interval *)psample_array_add(
			memory, list, sizeof(*kept), 1);
	if (!kept) {
		capture->slice.stats[PSAMPLE_STAT_DROPPED_INTERVALS]++;
		return;
	}
	if (!record->thread_id)
		psample_tree_place(tree, record);
	kept->values[0] = (uint32_t)(end - capture->slice_start / unit_ns);
	kept->values[1] = (uint32_t)(end - interval->start / unit_ns);
	kept->values[2] =
		PSAMPLE_MIN((uint32_t)((record->time - interval->ready) / 1000),
			    kept->values[1] * unit);
	of = kept->of;
	of[0] = record->type == PSAMPLE_RECORD_WAIT ? PSAMPLE_CHUNK_WAITS :
						      PSAMPLE_CHUNK_SPANS;
	of[PSAMPLE_INTERVAL_THREAD] = record->thread_id + 1;
	of[PSAMPLE_INTERVAL_UNFINISHED] = (uint32_t)interval->unfinished;
	of[PSAMPLE_INTERVAL_STACK] = record->depth ? record->stack_id + 1 : 0;
	of[PSAMPLE_INTERVAL_CPU] = (uint32_t)record->cpu;
	of[PSAMPLE_INTERVAL_PREEMPTED] = record->state ==
					 PSAMPLE_STATE_PREEMPTED;
	of[PSAMPLE_INTERVAL_CAUSE] = interval->cause;
	of[PSAMPLE_INTERVAL_WAKER] = psample_culprit_id(tree, &interval->waker);
	of[PSAMPLE_INTERVAL_HOLDER] =
		psample_culprit_id(tree, &interval->holder);
	of[PSAMPLE_INTERVAL_SPAN] = psample_span_id(capture, record->span);
	of[PSAMPLE_INTERVAL_DEPTH] = interval->depth;
}

static void psample_write_interval(struct psample_capture *capture,
				   struct psample_kept_interval *kept)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_writer *writer = &capture->writer;
	const struct psample_kept_interval *like;
	uint32_t slot = 0, i;

	if (psample_write_timed(capture, (int)kept->of[0])) {
		psample_write_number(writer,
				     psample_time_unit(capture->output.armor));
		memset(job->slots, 0, sizeof(job->slots));
		job->last_end = 0;
	}
	kept->values[0] -= job->last_end;
	job->last_end += kept->values[0];
	for (i = 0; i < PSAMPLE_NR_INTERVAL_KEYS; i++)
		slot = (slot + kept->of[i]) * 0x9e3779b1;
	slot /= UINT32_MAX / PSAMPLE_INTERVAL_SLOTS + 1;
	like = job->slots[slot];
	job->slots[slot] = kept;
	if (like && memcmp(like->of, kept->of, sizeof(kept->of)))
		like = NULL;
	psample_write_number(writer, 2 * slot + !like);
	if (!like) {
		for (i = 1; i < PSAMPLE_NR_INTERVAL_KEYS; i++)
			psample_write_pair(writer, i, kept->of[i]);
		psample_write_number(writer, 0);
	}
	for (i = 0; i < (kept->of[PSAMPLE_INTERVAL_CAUSE] ? 3u : 2u); i++) {
		uint32_t change =
			kept->values[i] - (like ? like->values[i] : 0);

		psample_write_number(writer, change << 1 ^ -(change >> 31));
	}
}

/* One pass over the list writes the waits, and a second the spans. */
int psample_write_intervals(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	uint32_t count = job->slice.intervals.count, next = job->intervals;
	struct psample_writer *writer = &capture->writer;
	const char *const *name = (const char *const *)psample_table_item(
		&capture->span_names, capture->epoch.span_names);
	struct psample_kept_interval *kept;

	if (PSAMPLE_WITH_SPANS && name) {
		capture->epoch.span_names++;
		psample_write_needs(writer, PSAMPLE_CHUNK_SPAN_NAMES,
				    PSAMPLE_MAX_NUMBER + strlen(*name),
				    capture->epoch.span_names);
		psample_write_text(writer, *name);
		return 1;
	}
	if (next == 2 * count)
		return 0;
	job->intervals++;
	kept = (struct psample_kept_interval *)job->slice.intervals.items +
	       next % count;
	if ((kept->of[0] == PSAMPLE_CHUNK_WAITS) == (next < count))
		psample_write_interval(capture, kept);
	return 1;
}
