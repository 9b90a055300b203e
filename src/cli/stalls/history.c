#include "history.h"

#include "cli/read/intervals.h"

enum {
	/* What a sample stands for, if its event is no clock. */
	NOMINAL_PERIOD = 1000
};

#define APPEND(history, list, item)                                            \
	profile_push((history)->profile, list, &(item), sizeof(item))

void history_init(struct history *history, struct profile *profile)
{
	*history = (struct history){ .profile = profile };
	TABLE_INIT(&history->tracks, profile, struct track, tid);
}

void history_free(struct history *history)
{
	struct psample_memory *memory = &history->profile->memory;

	FOR_EACH(struct track, track, &history->tracks) {
		psample_array_free(memory, &track->waits);
		psample_array_free(memory, &track->spans);
		psample_array_free(memory, &track->samples);
	}
	psample_table_free(&history->tracks);
	psample_array_free(memory, &history->covered);
	psample_array_free(memory, &history->lossy);
}

static void add_wait(struct history *history, const struct interval *interval,
		     struct extent time)
{
	const uint32_t *of = interval->of;
	struct wait wait = {
		.time = time,
		.ready = time.end - interval->latency,
		.thread = of[PSAMPLE_INTERVAL_THREAD],
		.stack = of[PSAMPLE_INTERVAL_STACK],
		.waker = of[PSAMPLE_INTERVAL_WAKER],
		.holder = of[PSAMPLE_INTERVAL_HOLDER],
		.preempted = of[PSAMPLE_INTERVAL_PREEMPTED],
		.unfinished = of[PSAMPLE_INTERVAL_UNFINISHED],
	};

	if (wait.preempted)
		wait.ready = time.start;
	if (of[PSAMPLE_INTERVAL_CAUSE] <= PSAMPLE_CAUSE_TIMER)
		wait.cause = (uint8_t)of[PSAMPLE_INTERVAL_CAUSE];
	APPEND(history, &history->waits, wait);
}

static void add_span(struct history *history, const struct interval *interval,
		     struct extent time)
{
	const uint32_t *of = interval->of;
	const struct span span = { time, of[PSAMPLE_INTERVAL_THREAD],
				   of[PSAMPLE_INTERVAL_SPAN],
				   of[PSAMPLE_INTERVAL_DEPTH],
				   of[PSAMPLE_INTERVAL_UNFINISHED] };

	APPEND(history, &history->spans, span);
}

static void read_intervals(struct history *history, struct chunk *chunk,
			   uint64_t origin)
{
	const struct interval *interval;
	struct intervals intervals;

	intervals_begin(&intervals, &chunk->payload);
	while ((interval = next_interval(&intervals))) {
		uint64_t end = origin + intervals.end;
		struct extent time = { end - interval->length, end };

		if (chunk->kind == PSAMPLE_CHUNK_WAITS)
			add_wait(history, interval, time);
		else
			add_span(history, interval, time);
	}
}

static void read_slice(struct history *history, struct psample_cursor *cur,
		       uint64_t origin)
{
	struct fields fields;
	const struct field *at = fields.at;
	struct extent time;

	get_fields(cur, &fields);
	time.start = origin + at[PSAMPLE_STAT_START].number;
	time.end = origin + at[PSAMPLE_STAT_END].number;
	APPEND(history, &history->covered, time);
	if (at[PSAMPLE_STAT_LOST].number ||
	    at[PSAMPLE_STAT_DROPPED_INTERVALS].number)
		APPEND(history, &history->lossy, time);
}

void history_read(struct history *history, struct epoch *epoch,
		  struct chunk *chunk)
{
	const struct recording *recording = epoch->recording;

	/* Without a header, nothing can be put on the board's clock. */
	if (!recording->version)
		return;
	history->several_runs |= history->run && history->run != recording->id;
	history->run = recording->id;
	if (chunk->kind == PSAMPLE_CHUNK_SLICE)
		read_slice(history, &chunk->payload,
			   recording->monotonic_start);
	else
		read_intervals(history, chunk, recording->monotonic_start);
}

void history_count(struct history *history, const struct epoch *epoch,
		   const struct count *count)
{
	const struct recording *recording = epoch->recording;
	uint64_t period = NOMINAL_PERIOD;
	struct sample sample = { .thread = count->thread,
				 .stack = count->stack };

	if (is_waiting(count))
		return;
	if (recording->flags & PSAMPLE_FLAG_CLOCK)
		period = count->weight / 1000 + 1;
	sample.time.end = recording->monotonic_start + count->time;
	sample.time.start =
		sample.time.end - PSAMPLE_MIN(period, sample.time.end);
	APPEND(history, &history->samples, sample);
}

/* Every CPU's idle task has the tid 0, as has what found no room. */
static struct track *claim_track(struct history *history, struct epoch *epoch,
				 uint32_t id, struct extent time)
{
	const struct thread *thread =
		thread_at(history->profile, epoch_thread(epoch, id));
	const struct track key = { .pid = thread->pid, .tid = thread->tid };
	struct track *track;

	if (!thread->tid)
		return NULL;
	track = table_item(&history->tracks, &key);
	if (!track->comm || time.start < track->life.start)
		track->life.start = time.start;
	if (time.end >= track->life.end) {
		track->life.end = time.end;
		track->comm = thread->comm;
	}
	return track;
}

void history_end_epoch(struct history *history, struct epoch *epoch)
{
	struct psample_memory *memory = &history->profile->memory;
	struct track *track;

	FOR_EACH_IN(struct wait, wait, &history->waits) {
		track = claim_track(history, epoch, wait->thread, wait->time);
		wait->stack = epoch_stack(epoch, wait->stack);
		if (wait->waker)
			wait->waker = epoch_thread(epoch, wait->waker);
		if (wait->holder)
			wait->holder = epoch_thread(epoch, wait->holder);
		if (track)
			APPEND(history, &track->waits, *wait);
	}
	FOR_EACH_IN(struct span, span, &history->spans) {
		track = claim_track(history, epoch, span->thread, span->time);
		span->name = epoch_span(epoch, span->name);
		if (track && span->name && span->depth < MAX_STACK_DEPTH)
			APPEND(history, &track->spans, *span);
	}
	FOR_EACH_IN(struct sample, sample, &history->samples) {
		track = claim_track(history, epoch, sample->thread,
				    sample->time);
		sample->stack = epoch_stack(epoch, sample->stack);
		if (track)
			APPEND(history, &track->samples, *sample);
	}
	psample_array_free(memory, &history->waits);
	psample_array_free(memory, &history->spans);
	psample_array_free(memory, &history->samples);
}

static int by_time(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) :
				      COMPARE(a->end, b->end);
}

static int by_depth(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->depth != b->depth ? COMPARE(a->depth, b->depth) :
				      by_time(a, b);
}

static int outer_first(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->time.start != b->time.start ? by_time(a, b) : by_depth(a, b);
}

/*
 * Sorts @list, and offers each item to @absorb along with the last that was
 * kept. Saves of one flight recorder overlap, so an item may come twice.
 */
static void merge(struct psample_array *list, size_t size,
		  int (*compare)(const void *, const void *),
		  bool (*absorb)(void *kept, void *next))
{
	char *items = list->items, *kept = items;

	if (!list->count)
		return;
	qsort(items, list->count, size, compare);
	for (size_t i = 1; i < list->count; i++)
		if (!absorb(kept, items + i * size))
			memmove(kept += size, items + i * size, size);
	list->count = (uint32_t)((size_t)(kept - items) / size + 1);
}

static bool absorb_extent(void *left, void *right)
{
	struct extent *kept = left, *next = right;

	if (next->start > kept->end)
		return false;
	kept->end = PSAMPLE_MAX(kept->end, next->end);
	return true;
}

static bool absorb_sample(void *left, void *right)
{
	struct extent *kept = left, *next = right;

	next->start = PSAMPLE_MAX(next->start, kept->end);
	return next->end <= kept->end;
}

static bool absorb_wait(void *left, void *right)
{
	struct wait *kept = left, *next = right;

	if (!kept->unfinished || next->time.start != kept->time.end)
		return next->time.start < kept->time.end;
	if (kept->ready == kept->time.end) {
		kept->ready = next->ready;
		kept->cause = next->cause;
		kept->waker = next->waker;
	}
	kept->holder = next->holder;
	kept->time.end = next->time.end;
	kept->unfinished = next->unfinished;
	return true;
}

static bool absorb_span(void *left, void *right)
{
	struct span *kept = left, *next = right;

	if (next->depth != kept->depth)
		return false;
	if (!kept->unfinished || next->time.start != kept->time.end ||
	    next->name != kept->name)
		return next->time.start < kept->time.end;
	kept->time.end = next->time.end;
	kept->unfinished = next->unfinished;
	return true;
}

void history_settle(struct history *history)
{
	merge(&history->covered, sizeof(struct extent), by_time, absorb_extent);
	merge(&history->lossy, sizeof(struct extent), by_time, absorb_extent);
	FOR_EACH(struct track, track, &history->tracks) {
		merge(&track->waits, sizeof(struct wait), by_time, absorb_wait);
		merge(&track->samples, sizeof(struct sample), by_time,
		      absorb_sample);
		merge(&track->spans, sizeof(struct span), by_depth,
		      absorb_span);
		psample_sort(track->spans.items, track->spans.count,
			     sizeof(struct span), outer_first);
		history->has_spans |= track->spans.count > 0;
	}
}

uint32_t first_after(const struct psample_array *list, size_t size,
		     uint64_t time)
{
	uint32_t low = 0, high = list->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		const void *item = (const char *)list->items + middle * size;

		if (((const struct extent *)item)->end > time)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

const struct track *track_of(const struct history *history, uint32_t id)
{
	const struct thread *thread = thread_at(history->profile, id);
	const struct track key = { .pid = thread->pid, .tid = thread->tid };

	return psample_table_at(&history->tracks,
				psample_table_find(&history->tracks, &key));
}

static uint64_t time_among(const struct psample_array *list, struct extent time)
{
	uint64_t sum = 0;

	FOR_EACH_DURING(struct extent, item, list, time)
	sum += length_of(overlap(*item, time));
	return sum;
}

bool is_covered(const struct history *history, struct extent time)
{
	return time_among(&history->covered, time) == length_of(time);
}

bool is_lossy(const struct history *history, struct extent time)
{
	return time_among(&history->lossy, time) > 0;
}
