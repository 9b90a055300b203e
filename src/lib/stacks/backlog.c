/*
 * Walks through new code are slow, and a ring holds only a few milliseconds of
 * stack copies. The backlog takes what cannot be walked at once off the rings,
 * and passes it on in order: when a CPU is free, when the slice ends, or when
 * it is two thirds full. If it fills further, it thins the walks.
 */
#include "../pipeline/interval.h"
#include "stacks.h"

enum {
	/* While tasks wait for a CPU, walks get this share of the time. */
	PSAMPLE_POLITE_SHARE = 32,
	PSAMPLE_BACKLOG_RETRY = 100000000, /* nanoseconds */
	PSAMPLE_MAX_LAG = 2,		   /* seconds */
	PSAMPLE_SMALL_BACKLOG = 256 << 10,
	PSAMPLE_LONGEST_READING = 128 << 10,
	PSAMPLE_NR_STRATA = 32,
	PSAMPLE_WALKS_PER_LOOK = 8 * PSAMPLE_PACE, /* at the clock */
	/* A stack's rules might keep pushing each other out of their cache. */
	PSAMPLE_MAX_WALKS = 64
};

struct psample_backlog {
	struct psample_stage stage;
	const struct psample_pipeline *pipeline;
	struct psample_walker *walker;
	uint8_t *buffer, *end; /* the latter is past the newest record */
	size_t size, longest;  /* of the buffer, and of a record in it */
	struct psample_queued *oldest, *newest;
	unsigned nr_urgent; /* records in the queue */
	unsigned attempts;  /* at the oldest record's walk */
	uint64_t worked_at, thinned;
	/* The last sample of a thread, CPU, event and state; by their hash. */
	struct psample_record *strata[PSAMPLE_NR_STRATA];
};

static struct psample_record **
psample_stratum_of(struct psample_backlog *backlog,
		   const struct psample_record *sample)
{
	return &backlog->strata[(sample->tid * 5 + (unsigned)sample->cpu * 3 +
				 sample->event * 2 + sample->state) %
				PSAMPLE_NR_STRATA];
}

/* After a loss, mappings must be read again before their process exits. */
static unsigned psample_is_urgent(const struct psample_record *record)
{
	return record->type == PSAMPLE_RECORD_SLICE ||
	       record->type == PSAMPLE_RECORD_LOST;
}

/* Beyond the next record, and the end of the buffer that it may skip. */
static size_t psample_backlog_room(const struct psample_backlog *backlog)
{
	const uint8_t *oldest = (const uint8_t *)backlog->oldest;
	size_t room = backlog->size;

	if (oldest)
		room = (size_t)(oldest - backlog->end) +
		       (oldest < backlog->end ? room : 0);
	return room - PSAMPLE_MIN(room, 2 * backlog->longest);
}

/* Returns whether the walk, if there is one, was over by @deadline. */
static int psample_pass_on(struct psample_backlog *backlog,
			   struct psample_record *record, uint64_t deadline)
{
	struct psample_walker *walker = backlog->walker;
	int done;

	walker->deadline = deadline;
	walker->queue = backlog->oldest;
	psample_push(backlog->stage.next, record);
	done = !walker->interrupted;
	walker->deadline = UINT64_MAX;
	walker->queue = NULL;
	walker->interrupted = 0;
	return done;
}

static void psample_dequeue(struct psample_backlog *backlog, uint64_t deadline)
{
	struct psample_record *record = &backlog->oldest->record;
	struct psample_record **stratum = backlog->oldest->stratum;

	if (++backlog->attempts > PSAMPLE_MAX_WALKS)
		deadline = UINT64_MAX;
	if (!psample_pass_on(backlog, record, deadline))
		return;
	if (*stratum == record)
		*stratum = NULL;
	backlog->nr_urgent -= psample_is_urgent(record);
	backlog->attempts = 0;
	backlog->oldest = backlog->oldest->next;
}

static void *psample_queue_bytes(struct psample_backlog *backlog,
				 const void *bytes, size_t size)
{
	uint8_t *copy = backlog->end;

	if (!bytes)
		return NULL;
	backlog->end += (size + 7) & ~(size_t)7;
	return memcpy(copy, bytes, size);
}

static const char *psample_queue_text(struct psample_backlog *backlog,
				      const char *text)
{
	return (const char *)psample_queue_bytes(backlog, text,
						 text ? strlen(text) + 1 : 0);
}

/* By the time of the walk, the frames past the copy may have gone. */
static void psample_queue_reading(struct psample_backlog *backlog, uint32_t tid,
				  struct psample_raw_stack *stack)
{
	size_t left = (size_t)(backlog->buffer + backlog->size - backlog->end);
	size_t most = PSAMPLE_MIN(psample_backlog_room(backlog) / 4, left);
	long got;

	most = PSAMPLE_MIN(most, (size_t)PSAMPLE_LONGEST_READING);
	stack->reading_start =
		(uintptr_t)psample_snapshot_sp(&stack->snapshot) &
		-(uintptr_t)PSAMPLE_WINDOW_SIZE;
	got = psample_read_thread(tid, stack->reading_start, backlog->end,
				  most - most % PSAMPLE_WINDOW_SIZE);
	stack->reading = backlog->end;
	stack->reading_size = (uintptr_t)PSAMPLE_MAX(got, 0L);
	backlog->end += stack->reading_size;
	if (got > PSAMPLE_DEFAULT_STACK_COPY)
		backlog->walker->hurry = PSAMPLE_HURRIED_POLLS;
}

static const struct psample_raw_stack *
psample_queue_stack(struct psample_backlog *backlog, uint32_t tid,
		    const struct psample_raw_stack *stack)
{
	struct psample_raw_stack *copy =
		(struct psample_raw_stack *)psample_queue_bytes(backlog, stack,
								sizeof(*stack));

	if (!copy)
		return NULL;
	copy->chain = (const uint64_t *)psample_queue_bytes(
		backlog, stack->chain, stack->chain_length * sizeof(uint64_t));
	if (stack->snapshot.word)
		copy->snapshot.stack = (const uint8_t *)psample_queue_bytes(
			backlog, stack->snapshot.stack,
			stack->snapshot.stack_size);
	if (PSAMPLE_WITH_RARE && stack->goes_on)
		psample_queue_reading(backlog, tid, copy);
	return copy;
}

static struct psample_record *
psample_enqueue(struct psample_backlog *backlog,
		const struct psample_record *record)
{
	struct psample_queued *queued;
	struct psample_record *copy;

	while (!psample_backlog_room(backlog))
		psample_dequeue(backlog, UINT64_MAX);
	if (!backlog->oldest ||
	    backlog->end + backlog->longest > backlog->buffer + backlog->size)
		backlog->end = backlog->buffer;
	queued = (struct psample_queued *)(void *)backlog->end;
	backlog->end += (sizeof(*queued) + 7) & ~(size_t)7;
	*(backlog->oldest ? &backlog->newest->next : &backlog->oldest) = queued;
	backlog->newest = queued;
	backlog->nr_urgent += psample_is_urgent(record);
	queued->next = NULL;
	queued->stratum = psample_stratum_of(backlog, record);
	copy = &queued->record;
	*copy = *record;
	copy->comm = psample_queue_text(backlog, record->comm);
	copy->mmap.path = psample_queue_text(backlog, record->mmap.path);
	copy->mmap.build_id = (const uint8_t *)psample_queue_bytes(
		backlog, record->mmap.build_id, record->mmap.build_id_size);
	copy->interval = (const struct psample_interval *)psample_queue_bytes(
		backlog, record->interval, sizeof(*record->interval));
	copy->stack = psample_queue_stack(backlog, record->tid, record->stack);
	copy->rest = NULL;
	return copy;
}

/*
 * Adds @sample to the last of its kind, which stands for up to 2 samples when a
 * sixth of the room is left, 3 at an eighth, and so on. That is a lower rate,
 * and leaves shares true. Returns whether it did.
 */
static int psample_thin(struct psample_backlog *backlog,
			const struct psample_record *sample)
{
	struct psample_record *last = *psample_stratum_of(backlog, sample);
	size_t stride = backlog->size / 2 /
			(psample_backlog_room(backlog) + backlog->longest);

	if (!last || last->tid != sample->tid || last->cpu != sample->cpu ||
	    last->event != sample->event || last->state != sample->state ||
	    last->span != sample->span)
		return 0;
	if (sample->time >
	    backlog->oldest->record.time + PSAMPLE_MAX_LAG * PSAMPLE_SECOND)
		stride = 4 * stride + 4;
	if (last->count + 1 >= stride)
		return 0;
	last->count += sample->count;
	last->weight += sample->weight;
	backlog->thinned += sample->count;
	return 1;
}

/* Its file may be gone by the time that the record is passed on. */
static void psample_open_early(struct psample_modules *modules,
			       const struct psample_record *record)
{
	const struct psample_mmap *mmap = &record->mmap;
	struct psample_module *module = NULL;

	if (!psample_memory_is_low(modules->memory))
		module = psample_module_get(modules, record->pid, mmap,
					    record->time);
	if (module)
		psample_module_read(modules, module, record->tid, mmap->start,
				    mmap->end);
}

static void psample_hold_back(struct psample_backlog *backlog,
			      const struct psample_record *record)
{
	if (record->type == PSAMPLE_RECORD_SAMPLE &&
	    record->event < backlog->stage.setup->nr_events) {
		if (!psample_thin(backlog, record))
			*psample_stratum_of(backlog, record) =
				psample_enqueue(backlog, record);
		return;
	}
	if (record->type == PSAMPLE_RECORD_MMAP)
		psample_open_early(&backlog->walker->tracker->modules, record);
	if (record->type == PSAMPLE_RECORD_SLICE ||
	    record->type == PSAMPLE_RECORD_COMM)
		memset(backlog->strata, 0, sizeof(backlog->strata));
	psample_enqueue(backlog, record);
}

/* The CPU time up to which this poll may walk, if other tasks are waiting. */
static uint64_t psample_polite_deadline(const struct psample_backlog *backlog)
{
	const struct psample_pipeline *pipeline = backlog->pipeline;
	uint64_t earned = (pipeline->source->drained_to - backlog->worked_at) /
			  PSAMPLE_POLITE_SHARE;

	/* That share would never catch up, and so it is left to the tasks. */
	if (psample_backlog_room(backlog) + 2 * backlog->longest <
	    backlog->size / 8 * 7)
		return 0;
	return pipeline->deadline - PSAMPLE_POLL_TIME +
	       PSAMPLE_MIN(earned, (uint64_t)PSAMPLE_POLL_TIME / 2);
}

/*
 * Holding walks back costs copies, which is only worth it on a sole CPU.
 * /proc/loadavg has three averages, then the number of tasks that could run.
 */
static int psample_cpu_is_wanted(const struct psample_setup *setup)
{
	const char *at;
	char text[64];

	if (setup->nr_cpus > 1)
		return 0;
	psample_read_file("/proc/loadavg", text, sizeof(text));
	at = strrchr(text, '.');
	return at && (at[4] != '1' || at[5] != '/');
}

static void psample_work_off(struct psample_backlog *backlog,
			     struct psample_record *work)
{
	int polite = backlog->oldest && !backlog->nr_urgent &&
		     !backlog->walker->hurry &&
		     psample_backlog_room(backlog) > backlog->size / 3 &&
		     psample_cpu_is_wanted(backlog->stage.setup);
	uint64_t deadline = polite ? psample_polite_deadline(backlog) :
				     work->time;
	uint64_t delay = polite ? PSAMPLE_BACKLOG_RETRY : 1;
	unsigned count = 0;

	while (backlog->oldest &&
	       ((count++ % PSAMPLE_WALKS_PER_LOOK && !backlog->attempts) ||
		psample_now(PSAMPLE_THREAD_TIME) < deadline))
		/* A walk starts afresh each time, so a long one needs room. */
		psample_dequeue(backlog,
				backlog->attempts ? work->time : deadline);
	backlog->worked_at = backlog->pipeline->source->drained_to;
	if (backlog->oldest && (!work->count || delay < work->count))
		work->count = delay;
}

/* Returns whether it could be passed on without delay. */
static int psample_pass_at_once(struct psample_backlog *backlog,
				struct psample_record *record)
{
	uint64_t deadline = psample_polite_deadline(backlog);

	return !backlog->oldest && backlog->pipeline->looked_at < deadline &&
	       psample_pass_on(backlog, record, deadline);
}

static int psample_backlog_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_backlog *backlog = (struct psample_backlog *)stage;
	enum psample_record_type type = record->type;
	struct psample_setup *setup = stage->setup;

	if (type == PSAMPLE_RECORD_WORK) {
		psample_work_off(backlog, record);
		return 1;
	}
	if (backlog->pipeline->deadline != UINT64_MAX &&
	    (type <= PSAMPLE_RECORD_UNSAMPLED || type == PSAMPLE_RECORD_SLICE ||
	     type == PSAMPLE_RECORD_TICK)) {
		if (!psample_pass_at_once(backlog, record))
			psample_hold_back(backlog, record);
		return 0;
	}
	while (backlog->oldest)
		psample_dequeue(backlog, UINT64_MAX);
	if (type == PSAMPLE_RECORD_CLOSE)
		psample_free(&setup->memory, backlog->buffer);
	else if (backlog->thinned && type >= PSAMPLE_RECORD_FLUSH)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_THINNED, "", backlog->thinned,
				   0);
	return 1;
}

void psample_add_backlog(const struct psample_pipeline *pipeline,
			 struct psample_walker *walker, size_t longest_record)
{
	struct psample_setup *setup = walker->stage.setup;
	size_t size = psample_share_of(&setup->memory, PSAMPLE_FOR_BACKLOG);
	size_t longest = longest_record + sizeof(struct psample_queued) +
			 sizeof(struct psample_raw_stack) + 32;
	struct psample_backlog *backlog;

	if (size > PSAMPLE_SMALL_BACKLOG)
		size *= 4;
	if (size < 4 * longest)
		return;
	backlog = (struct psample_backlog *)psample_add_stage(
		setup, PSAMPLE_AT_TRACKER - 1, psample_backlog_take,
		sizeof(*backlog));
	if (!backlog)
		return;
	backlog->pipeline = pipeline;
	backlog->walker = walker;
	backlog->size = size;
	backlog->longest = longest;
	backlog->buffer = (uint8_t *)psample_alloc(&setup->memory, size);
	if (!backlog->buffer)
		psample_no_memory(&setup->log);
}
