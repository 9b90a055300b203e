/* Time off the CPU, charged in sampling periods to the stack that waited. */
#include "waits.h"

#include <sys/utsname.h>

#include "../base/format.h"

struct psample_wait {
	uint32_t tid;
	int cpu;
	enum psample_state state;
	int has_stack;	/* the switch that comes next was sampled */
	uint64_t spare; /* nanoseconds short of a period, for the next wait */
	/* What is not yet charged. Its start is 0 while the thread runs. */
	struct psample_interval interval;
	const char *span;
	struct psample_array frames;
};

struct psample_waits {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_table threads;
	int keeps_intervals;
};

static void psample_wait_from(struct psample_wait *wait, uint64_t time)
{
	memset(&wait->interval, 0, sizeof(wait->interval));
	wait->interval.start = time;
	if (wait->state == PSAMPLE_STATE_PREEMPTED)
		wait->interval.ready = time;
}

/* What is left over goes to the next wait, so that short ones add up. */
static void psample_charge_periods(struct psample_waits *waits,
				   struct psample_wait *wait,
				   struct psample_record *sample,
				   enum psample_state state, uint64_t time)
{
	uint64_t period = waits->stage.setup->events->period;

	wait->spare += time;
	if (wait->spare < period)
		return;
	sample->count = wait->spare / period;
	sample->weight = sample->count * period;
	sample->state = state;
	wait->spare -= sample->weight;
	psample_push(waits->stage.next, sample);
}

/* Up to @cause's time. Unless that is a switch, the wait goes on from there. */
static void psample_charge_wait(struct psample_waits *waits,
				struct psample_wait *wait,
				const struct psample_record *cause)
{
	const struct psample_thread *thread =
		psample_thread_find(&waits->tracker->tasks, wait->tid);
	const struct psample_frame unknown = { waits->tracker->unknown->path,
					       NULL, 0 };
	struct psample_interval *interval = &wait->interval;
	enum psample_state state = wait->state;
	struct psample_record record;
	uint64_t end = cause->time;

	if (!thread || !interval->start || end < interval->start)
		return;
	interval->unfinished = cause->type != PSAMPLE_RECORD_SWITCH;
	if (interval->ready)
		wait->state = PSAMPLE_STATE_PREEMPTED;
	else
		interval->ready = end;
	memset(&record, 0, sizeof(record));
	record.pid = thread->pid;
	record.tid = thread->tid;
	record.comm = thread->comm;
	record.span = wait->span;
	record.cpu = wait->cpu;
	/* With no stack to be had, the time still goes to the thread. */
	record.frames =
		wait->frames.count ?
			(const struct psample_frame *)wait->frames.items :
			&unknown;
	record.depth = PSAMPLE_MAX(wait->frames.count, 1u);
	record.time = end;
	psample_charge_periods(waits, wait, &record, PSAMPLE_STATE_BLOCKED,
			       interval->ready - interval->start);
	psample_charge_periods(waits, wait, &record, PSAMPLE_STATE_PREEMPTED,
			       end - interval->ready);
	record.type = PSAMPLE_RECORD_WAIT;
	record.state = state;
	record.interval = interval;
	if (PSAMPLE_WITH_WAKERS && waits->keeps_intervals)
		psample_push(waits->stage.next, &record);
	psample_wait_from(wait, end);
}

/*
 * At each switch away the sample with the stack comes first, then the record.
 */
static void psample_note_switch(struct psample_waits *waits,
				const struct psample_record *record)
{
	struct psample_memory *memory = waits->threads.memory;
	const struct psample_thread *thread = NULL;
	struct psample_wait *wait = NULL;

	if (record->tid && record->tid != UINT32_MAX)
		thread = psample_thread_of(waits->tracker, record->pid,
					   record->tid);
	if (thread && !thread->exited)
		wait = (struct psample_wait *)psample_table_get(&waits->threads,
								&record->tid);
	if (!wait)
		return;
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		wait->interval.start = wait->frames.count = 0;
		if (record->depth <= wait->frames.capacity ||
		    !psample_memory_is_low(memory))
			psample_array_append(memory, &wait->frames,
					     record->frames,
					     sizeof(*record->frames),
					     record->depth);
	} else if (!(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT)) {
		psample_charge_wait(waits, wait, record);
		wait->interval.start = 0;
	} else if (record->event != PSAMPLE_TRACKING) {
		wait->frames.count *= (uint32_t)wait->has_stack;
		wait->cpu = record->cpu;
		wait->span = record->span;
		wait->state =
			record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ?
				PSAMPLE_STATE_PREEMPTED :
				PSAMPLE_STATE_BLOCKED;
		psample_wait_from(wait, record->time);
	}
	wait->has_stack = record->type == PSAMPLE_RECORD_SAMPLE;
}

static void psample_note_culprit(struct psample_waits *waits,
				 const struct psample_record *record)
{
	struct psample_wait *wait = (struct psample_wait *)psample_table_lookup(
		&waits->threads, &record->parent_tid);
	struct psample_tree_thread *culprit;

	/* A sleeper is found in /proc ahead of the records from before that. */
	if (!wait || record->time < wait->interval.start ||
	    (record->misc && wait->interval.ready))
		return;
	culprit = record->misc ? &wait->interval.waker : &wait->interval.holder;
	culprit->pid = record->pid;
	culprit->tid = record->tid;
	/* It is a table's key, so nothing may follow the name. */
	memset(culprit->comm, 0, sizeof(culprit->comm));
	memcpy(culprit->comm, record->comm,
	       strlen(record->comm) % sizeof(culprit->comm));
	if (record->misc) {
		wait->interval.cause = (enum psample_cause)record->misc;
		wait->interval.ready = record->time;
	}
}

/* Does for one thread what @record asks. Returns whether it is still wanted. */
static int psample_visit_wait(struct psample_waits *waits,
			      struct psample_wait *wait,
			      const struct psample_record *record)
{
	const struct psample_thread *thread =
		psample_thread_find(&waits->tracker->tasks, wait->tid);
	const struct psample_frame *frames =
		(const struct psample_frame *)wait->frames.items;
	uint32_t i;

	if (!thread || thread->exited || record->type == PSAMPLE_RECORD_CLOSE)
		return 0;
	if (record->type == PSAMPLE_RECORD_MARK)
		for (i = 0; i < wait->frames.count; i++)
			psample_module_of(frames[i].module)->marked = 1;
	else if (record->type != PSAMPLE_RECORD_START)
		psample_charge_wait(waits, wait, record);
	else if (wait->interval.start)
		psample_wait_from(wait, record->time);
	return record->type != PSAMPLE_RECORD_STOP;
}

static void psample_visit_waits(struct psample_waits *waits,
				const struct psample_record *record)
{
	uint32_t id;

	/* Downwards, since the last takes the place of one that is removed. */
	for (id = waits->threads.array.count; id; id--) {
		struct psample_wait *wait =
			(struct psample_wait *)psample_table_at(&waits->threads,
								id);

		if (psample_visit_wait(waits, wait, record))
			continue;
		psample_array_free(waits->threads.memory, &wait->frames);
		psample_table_remove(&waits->threads, id);
	}
	if (!waits->threads.array.count)
		psample_table_free(&waits->threads);
}

static int psample_waits_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_waits *waits = (struct psample_waits *)stage;
	struct psample_wait *wait;

	switch (record->type) {
	case PSAMPLE_RECORD_SWITCH:
		psample_note_switch(waits, record);
		break;
	case PSAMPLE_RECORD_CULPRIT:
		if (PSAMPLE_WITH_WAKERS)
			psample_note_culprit(waits, record);
		return 0;
	case PSAMPLE_RECORD_SAMPLE:
		if (record->event >= stage->setup->nr_events) {
			psample_note_switch(waits, record);
			break;
		}
		/* fall through */
	case PSAMPLE_RECORD_FORK:
	case PSAMPLE_RECORD_EXIT:
		/* It is running, so the record that ended any wait was lost. */
		wait = (struct psample_wait *)psample_table_lookup(
			&waits->threads, &record->tid);
		if (wait)
			wait->interval.start = 0;
		break;
	case PSAMPLE_RECORD_START:
	case PSAMPLE_RECORD_SLICE:
	case PSAMPLE_RECORD_FLUSH:
	case PSAMPLE_RECORD_MARK:
	case PSAMPLE_RECORD_STOP:
	case PSAMPLE_RECORD_CLOSE:
		psample_visit_waits(waits, record);
		break;
	default:
		break;
	}
	return 1;
}

void psample_add_waits(struct psample_tracker *tracker, int keeps_intervals)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_waits *waits = (struct psample_waits *)psample_add_stage(
		setup, PSAMPLE_AT_WALKER + 1, psample_waits_take,
		sizeof(*waits));

	if (waits) {
		waits->tracker = tracker;
		waits->keeps_intervals = keeps_intervals;
		psample_table_init(&waits->threads, &setup->memory,
				   sizeof(struct psample_wait),
				   sizeof(uint32_t));
	}
}

/* Nothing can be tried to tell this: before Linux 4.17 a flag never comes. */
static int psample_tells_of_preemption(void)
{
	struct utsname system;
	const char *release = system.release;
	uint64_t version;

	uname(&system);
	version = psample_parse(&release, 10) << 8;
	release += *release == '.';
	return (version | psample_parse(&release, 10)) >= (4 << 8 | 17);
}

void psample_ask_for_switches(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	struct psample_event *helper;

	attr.context_switch = 1;
	if (!psample_is_clock(setup->events)) {
		psample_say(&setup->log, -EINVAL, PSAMPLE_DIAG_WAITS_NEED_CLOCK,
			    setup->events->name, 0, 0);
	} else if (!psample_perf_adopt(perf, &attr)) {
		psample_tell(&setup->log, -EOPNOTSUPP,
			     PSAMPLE_DIAG_NO_SWITCHES);
	} else if (setup->events->exclude_kernel) {
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_WAIT_STACKS);
	} else {
		helper = &setup->events[setup->nr_events + perf->nr_helpers++];
		helper->type = PSAMPLE_PERF_TYPE_SOFTWARE;
		helper->config = PSAMPLE_PERF_COUNT_SW_CONTEXT_SWITCHES;
		helper->period = 1;
		if (!psample_tells_of_preemption())
			psample_tell(&setup->log, PSAMPLE_WARNING,
				     PSAMPLE_DIAG_NO_PREEMPTION);
	}
}
