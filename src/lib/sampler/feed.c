#include "feed.h"

void psample_feed_thread(struct psample *ps, const struct psample_sample *who,
			 int remapped)
{
	struct psample_thread *thread =
		psample_thread_of(ps, (uint32_t)who->pid, (uint32_t)who->tid);
	struct psample_process *process;
	const struct psample_mapping *mapping;

	if (!thread)
		return;
	thread->exited = 0;
	if (strcmp(thread->comm, who->comm))
		psample_thread_name(thread, who->comm);
	process = psample_process_find(&ps->profile.tasks, thread->pid);
	mapping = psample_space_above(process->space, who->ip);
	if (remapped || process->trusted_in != ps->profile.round || !mapping ||
	    mapping->start > who->ip) {
		psample_space_drop(&process->space, &ps->memory);
		psample_read_maps(ps, thread);
	}
}

void psample_feed(struct psample *ps, struct psample_sample *sample,
		  const struct psample_snapshot *snapshot)
{
	struct psample_thread *thread =
		psample_thread_find(&ps->profile.tasks, (uint32_t)sample->tid);
	int outcome = psample_trace_snapshot(ps, thread, sample->ip, snapshot);

	ps->stats[PSAMPLE_STAT_SAMPLES] += sample->count;
	ps->stats[PSAMPLE_STAT_EVENTS] += sample->count * ps->source.period;
	if (outcome >= 0)
		ps->stats[PSAMPLE_STAT_OUTCOMES + outcome] += sample->count;
	/* Only the next poll ends a slice that is overdue. */
	sample->time = PSAMPLE_MIN(sample->time, ps->slice_end - 1);
	psample_charge(ps, thread, psample_keep_trace(ps), sample);
}

void psample_feed_exit(struct psample *ps, uint32_t tid)
{
	struct psample_thread *thread =
		psample_thread_find(&ps->profile.tasks, tid);

	if (thread)
		thread->exited = 1;
}
