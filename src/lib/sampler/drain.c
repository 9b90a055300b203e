/* Takes each record from the rings, counts it, and sends it on its way. */
#include "../base/system.h"
#include "handle.h"

enum {
	/* Starting afresh costs a thread at most one sample. */
	PSAMPLE_MAX_FIRST_IDS = 16384
};

enum psample_strand {
	PSAMPLE_OF_TASKS,
	PSAMPLE_OF_SAMPLES,
	PSAMPLE_OF_SWITCHES,
	PSAMPLE_NR_STRANDS
};

struct psample_first_id {
	uint32_t tid;
	uint32_t strand; /* of which CPU */
	uint64_t id;
};

uint64_t psample_present(const struct psample *ps)
{
	return ps->phase == PSAMPLE_RUNNING ? psample_now(PSAMPLE_MONOTONIC) :
					      ps->stopped_at;
}

static enum psample_strand
psample_strand_of(const struct psample *ps, const struct psample_record *record)
{
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return PSAMPLE_OF_TASKS;
	return psample_off_cpu(ps) && record->period == 1 ?
		       PSAMPLE_OF_SWITCHES :
		       PSAMPLE_OF_SAMPLES;
}

/*
 * A thread that was born while we attached may have its own event and an
 * inherited one. Only the first to be heard from counts.
 */
static int psample_is_duplicate(struct psample *ps,
				const struct psample_record *record,
				const struct psample_ring *ring)
{
	const struct psample_rings *rings = &ps->source.rings;
	struct psample_first_id key = { record->writer, 0, 0 }, *first;

	if (ps->first_ids.array.count >= PSAMPLE_MAX_FIRST_IDS)
		psample_table_clear(&ps->first_ids);
	key.strand = (uint32_t)(ring - rings->ring) * PSAMPLE_NR_STRANDS +
		     psample_strand_of(ps, record);
	first = (struct psample_first_id *)psample_table_at(
		&ps->first_ids, psample_table_add(&ps->first_ids, &key));
	if (first && !first->id)
		first->id = record->id;
	if (first && first->id != record->id)
		return 1;
	/* The new thread's ID may have been another's. */
	key.tid = record->tid;
	for (key.strand = 0; record->type == PSAMPLE_RECORD_FORK &&
			     key.strand < rings->count * PSAMPLE_NR_STRANDS;
	     key.strand++) {
		first = (struct psample_first_id *)psample_table_at(
			&ps->first_ids,
			psample_table_find(&ps->first_ids, &key));
		if (first)
			first->id = 0;
	}
	return 0;
}

static void psample_take_sample_record(struct psample *ps,
				       const struct psample_record *record,
				       int cpu)
{
	struct psample_frame frame = { NULL, NULL, record->ip };
	struct psample_thread *thread;
	struct psample_sample sample;
	int outcome;

	sample.time = record->time;
	sample.ip = record->ip;
	sample.count = 1;
	sample.pid = (int)record->pid;
	sample.tid = (int)record->tid;
	sample.cpu = cpu;
	if ((record->misc & PSAMPLE_MISC_MODE) == PSAMPLE_MODE_USER)
		sample.state = PSAMPLE_STATE_USER;
	else
		sample.state = record->tid ? PSAMPLE_STATE_KERNEL :
					     PSAMPLE_STATE_IDLE;
	ps->stats[PSAMPLE_STAT_SAMPLES]++;
	ps->stats[PSAMPLE_STAT_EVENTS] += record->period ? record->period :
							   ps->source.period;
	if (!PSAMPLE_WITH_PROFILE) {
		sample.comm = "";
		sample.frames = &frame;
		sample.depth = 1;
		if (ps->on_sample)
			ps->on_sample(ps->context, &sample);
		return;
	}
	/* Tasks outside our pid namespace have the idle task's number. */
	if (!record->tid && sample.state == PSAMPLE_STATE_USER)
		thread = psample_thread_of(ps, UINT32_MAX, UINT32_MAX);
	else
		thread = psample_thread_of(ps, record->pid, record->tid);
	outcome = psample_trace_record(ps, thread, record);
	if (outcome >= 0)
		ps->stats[PSAMPLE_STAT_OUTCOMES + outcome]++;
	if (thread)
		thread->wait.since = 0;
	psample_charge(ps, thread, psample_keep_trace(ps), &sample);
}

static void psample_note_lost(struct psample *ps, uint64_t total)
{
	if (total > ps->stats[PSAMPLE_STAT_LOST])
		ps->stats[PSAMPLE_STAT_LOST] = total;
}

static void psample_consume(struct psample *ps,
			    const struct psample_record *record,
			    const struct psample_ring *ring)
{
	enum psample_strand strand = psample_strand_of(ps, record);

	if (record->type == PSAMPLE_RECORD_LOST) {
		psample_note_lost(ps, ps->lost_in_records += record->lost);
	} else if (record->type == PSAMPLE_RECORD_THROTTLE) {
		ps->stats[PSAMPLE_STAT_THROTTLED]++;
		ps->idle_throttles += !record->tid;
	} else if (ps->provoking || (ps->source.scope == PSAMPLE_SELF &&
				     record->pid != ps->pid)) {
		return;
	} else if (ps->source.raced && psample_is_duplicate(ps, record, ring)) {
		ps->stats[PSAMPLE_STAT_DUPLICATES] += strand ==
						      PSAMPLE_OF_SAMPLES;
	} else if (strand == PSAMPLE_OF_SAMPLES) {
		psample_take_sample_record(ps, record, ring->cpu);
	} else if (psample_off_cpu(ps) &&
		   (strand == PSAMPLE_OF_SWITCHES ||
		    record->type == PSAMPLE_RECORD_SWITCH)) {
		psample_switched(ps, record, ring->cpu);
	} else if (PSAMPLE_WITH_PROFILE) {
		psample_track(ps, record);
	}
}

/* An old kernel's clock is its own, but no record can come from the future. */
static uint64_t psample_our_time(struct psample *ps, uint64_t time,
				 uint64_t now)
{
	if (!(ps->source.features & PSAMPLE_HAS_CLOCK) &&
	    (int64_t)(now - time) < ps->clock_offset)
		ps->clock_offset = (int64_t)(now - time);
	return PSAMPLE_MIN(time + (uint64_t)ps->clock_offset, now);
}

void psample_drain(struct psample *ps)
{
	struct psample_rings *rings = &ps->source.rings;
	struct psample_record record;
	struct psample_ring *ring;
	uint64_t now;

	if (ps->source.count_only)
		return;
	psample_rings_begin(rings);
	now = psample_present(ps);
	while ((ring = psample_rings_next(rings))) {
		uint64_t time = psample_our_time(ps, ring->time, now);

		if (PSAMPLE_WITH_PROFILE && psample_keep_up(ps, time)) {
			now = psample_present(ps);
			continue;
		}
		psample_ring_take(rings, ring, &record);
		record.time = time;
		psample_consume(ps, &record, ring);
	}
	if (PSAMPLE_WITH_PROFILE)
		psample_keep_up(ps, now);
}

/* A loss is only told in front of a later record, and at a stop none comes. */
void psample_settle_losses(struct psample *ps)
{
	psample_drain(ps);
	if (ps->source.count_only)
		return;
	if (ps->source.features & PSAMPLE_HAS_LOST) {
		psample_note_lost(ps, psample_source_read(&ps->source).lost);
		return;
	}
	psample_source_provoke(&ps->source);
	ps->provoking = 1;
	psample_drain(ps);
	ps->provoking = 0;
}
