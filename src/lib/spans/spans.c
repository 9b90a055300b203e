/* Threads put marks in one ring, which is read in step with the records. */
#include "spans.h"

enum {
	PSAMPLE_MOST_MARKS = 8192,
	PSAMPLE_MAX_SPAN_DEPTH = 8,
	PSAMPLE_SPAN_TICK = 100000000 /* nanoseconds, while marks keep coming */
};

struct psample_mark {
	uint64_t time;
	const char *name;
	uint32_t tid; /* 0 until the rest is written */
};

/* The spans that a thread is in. Deeper ones are only counted. */
struct psample_nest {
	uint32_t tid, depth;
	uint64_t told; /* records have been given up to here */
	struct psample_mark begins[PSAMPLE_MAX_SPAN_DEPTH];
};

struct psample_spans {
	struct psample_stage stage;
	const struct psample_pipeline *pipeline;
	struct psample_tracker *tracker;
	struct psample_trigger *trigger;
	struct psample_table nests;
	uint32_t pid, size;
	uint64_t last_mark;
	struct psample_mark *marks;
	/* These are shared with the program's threads. */
	uint32_t running, head, tail, overflowed, refused;
};

static uint32_t psample_shared(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void psample_share(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* After one mark is dropped, all are, until the open spans are given up. */
int psample_mark_span(struct psample_spans *spans, const char *name)
{
	uint32_t head = psample_shared(&spans->head);
	struct psample_mark *mark;

	if (!psample_shared(&spans->running))
		return 0;
	do {
		if (psample_shared(&spans->overflowed) ||
		    (int32_t)(head - psample_shared(&spans->tail)) >=
			    (int32_t)spans->size) {
			__atomic_fetch_add(&spans->refused, name != NULL,
					   __ATOMIC_RELAXED);
			psample_share(&spans->overflowed, 1);
			return -ENOBUFS;
		}
	} while (!__atomic_compare_exchange_n(&spans->head, &head, head + 1, 1,
					      __ATOMIC_RELAXED,
					      __ATOMIC_RELAXED));
	mark = &spans->marks[head & (spans->size - 1)];
	mark->time = psample_now(PSAMPLE_MONOTONIC);
	mark->name = name;
	psample_share(&mark->tid, (uint32_t)psample_syscall(SYS_gettid));
	return 0;
}

/* How many of its spans are kept. */
static uint32_t psample_kept_depth(const struct psample_nest *nest)
{
	return PSAMPLE_MIN(nest->depth, (uint32_t)PSAMPLE_MAX_SPAN_DEPTH);
}

static void psample_drop_spans(struct psample_spans *spans, uint32_t count)
{
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = PSAMPLE_RECORD_DROPPED;
	record.count = count;
	psample_push(spans->stage.next, &record);
	psample_tell(&spans->stage.setup->log, PSAMPLE_WARNING,
		     PSAMPLE_DIAG_SPANS_DROPPED);
}

/*
 * Gives the record of the span at @depth, which has ended if that is as deep.
 */
static void psample_tell_span(struct psample_spans *spans,
			      const struct psample_nest *nest, unsigned depth,
			      uint64_t end)
{
	const struct psample_thread *thread =
		psample_thread_of(spans->tracker, spans->pid, nest->tid);
	const struct psample_mark *begin = &nest->begins[depth];
	struct psample_interval interval;
	struct psample_record record;

	memset(&interval, 0, sizeof(interval));
	memset(&record, 0, sizeof(record));
	interval.start = PSAMPLE_MAX(begin->time, nest->told);
	interval.ready = record.time = PSAMPLE_MAX(end, interval.start);
	interval.depth = depth;
	interval.unfinished = depth < nest->depth;
	record.type = PSAMPLE_RECORD_SPAN;
	record.pid = spans->pid;
	record.tid = nest->tid;
	record.comm = thread ? thread->comm : NULL;
	record.span = begin->name;
	record.interval = &interval;
	psample_push(spans->stage.next, &record);
	/* One that never ends is told of once. */
	if (interval.start <= begin->time + spans->trigger->limit)
		psample_judge_cycle(spans->trigger, begin->time, end);
}

static void psample_take_mark(struct psample_spans *spans,
			      const struct psample_mark *mark)
{
	struct psample_nest *nest = (struct psample_nest *)psample_table_get(
		&spans->nests, &mark->tid);

	spans->last_mark = mark->time;
	if (!mark->name) {
		if (nest && nest->depth &&
		    --nest->depth < PSAMPLE_MAX_SPAN_DEPTH)
			psample_tell_span(spans, nest, nest->depth, mark->time);
	} else if (nest && nest->depth++ < PSAMPLE_MAX_SPAN_DEPTH) {
		nest->begins[nest->depth - 1] = *mark;
	} else {
		psample_drop_spans(spans, 1);
	}
}

static void psample_take_marks(struct psample_spans *spans, uint64_t until)
{
	const struct psample_nest *nests;
	struct psample_mark *mark;
	uint32_t count, i;

	while (mark = &spans->marks[spans->tail & (spans->size - 1)],
	       psample_shared(&mark->tid) && mark->time <= until) {
		psample_take_mark(spans, mark);
		mark->tid = 0;
		psample_share(&spans->tail, spans->tail + 1);
	}
	if (!psample_shared(&spans->overflowed) ||
	    spans->tail != psample_shared(&spans->head))
		return;
	psample_share(&spans->overflowed, 0);
	count = __atomic_exchange_n(&spans->refused, 0, __ATOMIC_RELAXED);
	nests = (const struct psample_nest *)spans->nests.array.items;
	for (i = 0; i < spans->nests.array.count; i++)
		count += psample_kept_depth(&nests[i]);
	psample_table_free(&spans->nests);
	psample_drop_spans(spans, count);
}

/* Tells of the open spans so far, and forgets the threads that have none. */
static void psample_cut_spans(struct psample_spans *spans, uint64_t time)
{
	/* Until then, one that has exited may have ends still to be read. */
	int settled = spans->tail == psample_shared(&spans->head) &&
		      !psample_shared(&spans->overflowed);
	uint32_t id, i;

	for (id = spans->nests.array.count; id; id--) {
		struct psample_nest *nest =
			(struct psample_nest *)psample_table_at(&spans->nests,
								id);

		if (!nest->depth ||
		    (settled && !psample_task_exists(nest->tid))) {
			psample_table_remove(&spans->nests, id);
			continue;
		}
		for (i = 0; i < psample_kept_depth(nest); i++)
			psample_tell_span(spans, nest, i, time);
		nest->told = time;
	}
}

static int psample_spans_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_spans *spans = (struct psample_spans *)stage;
	uint64_t now = spans->pipeline->now;
	const struct psample_nest *nest;

	if (record->type != PSAMPLE_RECORD_CLOSE)
		psample_take_marks(spans, now);
	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
	case PSAMPLE_RECORD_SWITCH:
		nest = (const struct psample_nest *)psample_table_lookup(
			&spans->nests, &record->tid);
		if (nest && nest->depth)
			record->span =
				nest->begins[psample_kept_depth(nest) - 1].name;
		break;
	case PSAMPLE_RECORD_WORK:
		if (spans->running && spans->last_mark + PSAMPLE_SECOND > now &&
		    (!record->count || record->count > PSAMPLE_SPAN_TICK))
			record->count = PSAMPLE_SPAN_TICK;
		break;
	case PSAMPLE_RECORD_START:
		psample_share(&spans->running, 1);
		break;
	case PSAMPLE_RECORD_SLICE:
	case PSAMPLE_RECORD_FLUSH:
		psample_cut_spans(spans, now);
		break;
	case PSAMPLE_RECORD_STOP:
		psample_share(&spans->running, 0);
		psample_take_marks(spans, UINT64_MAX);
		psample_cut_spans(spans, now);
		/* fall through */
	case PSAMPLE_RECORD_CLOSE:
		psample_table_free(&spans->nests);
		break;
	default:
		break;
	}
	return 1;
}

struct psample_spans *psample_add_spans(struct psample_pipeline *pipeline,
					struct psample_tracker *tracker,
					struct psample_trigger *trigger)
{
	struct psample_memory *memory = &pipeline->setup.memory;
	uint32_t size = PSAMPLE_MOST_MARKS;
	struct psample_spans *spans;

	while (size > 1 && size * sizeof(struct psample_mark) >
				   psample_share_of(memory, PSAMPLE_FOR_SPANS))
		size /= 2;
	spans = (struct psample_spans *)psample_add_stage(
		&pipeline->setup, PSAMPLE_AT_BOOKS, psample_spans_take,
		sizeof(*spans) + size * sizeof(*spans->marks));
	if (!spans)
		return NULL;
	spans->pipeline = pipeline;
	spans->tracker = tracker;
	spans->trigger = trigger;
	spans->pid = (uint32_t)getpid();
	spans->size = size;
	spans->marks = (struct psample_mark *)(spans + 1);
	psample_table_init(&spans->nests, memory, sizeof(struct psample_nest),
			   sizeof(uint32_t));
	return spans;
}
