#include "tally.h"

void psample_show(const struct psample_setup *setup,
		  const struct psample_record *record, psample_sample_fn *visit,
		  void *context)
{
	struct psample_frame unplaced = { NULL, NULL, record->ip };
	struct psample_sample sample;

	sample.time = record->time;
	sample.ip = record->ip;
	sample.count = record->count;
	sample.pid = (int)record->pid;
	sample.tid = (int)record->tid;
	sample.cpu = record->cpu;
	sample.state = record->state;
	sample.comm = record->comm	   ? record->comm :
		      PSAMPLE_WITH_PROFILE ? "[other]" :
					     "";
	sample.frames = record->depth ? record->frames : &unplaced;
	sample.depth = PSAMPLE_MAX(record->depth, 1u);
	sample.event = setup->events[record->event].name;
	sample.weight = record->weight;
	sample.span = record->span;
	visit(context, &sample);
}

static void psample_tell_losses(const struct psample_tally *tally)
{
	struct psample_log *log = &tally->stage.setup->log;

	if (tally->counts.lost)
		psample_say_counts(log, PSAMPLE_WARNING, PSAMPLE_DIAG_LOST, "",
				   tally->counts.lost,
				   tally->ring_size /
					   (unsigned)psample_page_size() * 4);
	if (tally->throttled_at_work)
		psample_say_counts(log, PSAMPLE_WARNING, PSAMPLE_DIAG_THROTTLED,
				   "", tally->throttled_at_work, 0);
}

int psample_tally_take(struct psample_stage *stage,
		       struct psample_record *record)
{
	struct psample_tally *tally = (struct psample_tally *)stage;
	struct psample_counts *counts = &tally->counts;

	if (record->type == PSAMPLE_RECORD_LOST)
		counts->lost += record->count;
	if (record->type == PSAMPLE_RECORD_THROTTLE)
		counts->throttled += record->count;
	/* An idle CPU with its tick stopped throttles, and loses nothing. */
	if (record->type == PSAMPLE_RECORD_THROTTLE && record->tid)
		tally->throttled_at_work += record->count;
	if (record->type == PSAMPLE_RECORD_FINISH)
		psample_tell_losses(tally);
	if (PSAMPLE_WITH_STACKS && record->type == PSAMPLE_RECORD_DROPPED)
		counts->dropped_spans += record->count;
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return 1;
	if (record->event >= stage->setup->nr_events || !record->count)
		return 0;
	*(psample_is_waiting(record->state) ?
		  &counts->waiting :
		  &counts->samples) += record->count;
	if (PSAMPLE_WITH_STACKS && record->outcome)
		*(record->outcome == 1 ?
			  &counts->whole_stacks :
			  &counts->incomplete_stacks) += record->count;
	if (PSAMPLE_EMBEDDED && tally->on_sample)
		psample_show(stage->setup, record, tally->on_sample,
			     tally->context);
	return 1;
}
