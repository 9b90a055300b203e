#include "tracker.h"
#include "../kernel/proc.h"

enum {
	PSAMPLE_MAPS_REST = 16, /* times as long as the reading took */
	PSAMPLE_EXITS_PER_SWEEP = 256,
	PSAMPLE_ROOM_PER_EXIT = 16 << 10,
	PSAMPLE_SLICES_PER_PROBE = 32
};

struct psample_thread *psample_track_thread(struct psample_tracker *tracker,
					    uint32_t pid, uint32_t tid,
					    const char *comm)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_thread *thread = NULL;

	if (!psample_memory_is_low(&setup->memory) ||
	    psample_thread_find(&tracker->tasks, tid))
		thread = psample_thread_new(&tracker->tasks, pid, tid, comm);
	if (!thread)
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
	return thread;
}

struct psample_thread *psample_thread_of(struct psample_tracker *tracker,
					 uint32_t pid, uint32_t tid)
{
	struct psample_thread *thread =
		psample_thread_find(&tracker->tasks, tid);
	struct psample_task_stat stat;

	if (thread && thread->pid == pid)
		return thread;
	return psample_track_thread(tracker, pid, tid,
				    !tid ? "swapper" :
				    psample_read_stat(pid, tid, &stat) ?
					   stat.comm :
					   "[unknown]");
}

/*
 * After a loss /proc is asked again, but not so often as to cause the next. No
 * record tells of mremap() either, so code that is nowhere is asked after.
 */
static int psample_maps_are_due(const struct psample_tracker *tracker,
				const struct psample_process *process,
				const struct psample_record *sample)
{
	if (process->known_at < tracker->doubt_at)
		return process->read_at + (uint64_t)process->read_cost *
						  PSAMPLE_MAPS_REST <
		       sample->time;
	return sample->state == PSAMPLE_STATE_USER &&
	       process->read_at + PSAMPLE_SECOND < sample->time &&
	       !psample_mapping_at(process->space, sample->ip);
}

static void psample_track_sample(struct psample_tracker *tracker,
				 struct psample_record *record)
{
	int in_user = record->state == PSAMPLE_STATE_USER;
	const struct psample_mapping *mapping = NULL;
	const struct psample_process *process;
	const struct psample_thread *thread;

	/* A task has no IDs while it is reaped, or in another pid namespace. */
	if (record->pid == UINT32_MAX || record->tid == UINT32_MAX ||
	    (!record->tid && in_user))
		record->pid = record->tid = UINT32_MAX;
	thread = psample_thread_of(tracker, record->pid, record->tid);
	process = psample_process_find(&tracker->tasks, record->pid);
	if (process && record->tid &&
	    psample_maps_are_due(tracker, process, record))
		psample_read_maps(tracker, record, 0);
	if (in_user)
		mapping = psample_code_at(tracker, process, record, record->ip);
	tracker->frame.module = (mapping ? mapping->module :
				 in_user ? tracker->unknown :
					   tracker->kernel)
					->path;
	tracker->frame.address =
		mapping ? psample_address_in(mapping, record->ip) : 0;
	record->comm = thread ? thread->comm : NULL;
	record->frames = &tracker->frame;
	record->depth = 1;
}

/* A thread that executes a program takes over its leader's ID. */
static void psample_track_comm(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	struct psample_process *process;

	psample_track_thread(tracker, record->pid, record->tid, record->comm);
	process = psample_process_find(&tracker->tasks, record->pid);
	if (process && record->misc & PSAMPLE_PERF_RECORD_MISC_COMM_EXEC) {
		psample_space_drop(&process->space,
				   &tracker->stage.setup->memory);
		process->known_at = record->time;
		process->read_at = 0;
	}
}

static void psample_track_fork(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	const struct psample_thread *known = psample_thread_of(
		tracker, record->parent_pid, record->parent_tid);
	struct psample_thread parent = { 0, 0, "[unknown]", 0 };
	struct psample_process *from, *to;

	if (known)
		parent = *known;
	psample_track_thread(tracker, record->pid, record->tid, parent.comm);
	from = psample_process_find(&tracker->tasks, record->parent_pid);
	to = psample_process_find(&tracker->tasks, record->pid);
	if (!to || from == to)
		return;
	psample_space_drop(&to->space, &tracker->stage.setup->memory);
	to->space = from ? psample_space_share(from->space) : NULL;
	to->known_at = from ? PSAMPLE_MIN(from->known_at, record->time) : 0;
}

/*
 * An overflow is dated by its start. The ring stayed full until it was read,
 * so what /proc said meanwhile is in doubt too.
 */
static void psample_track_loss(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	uint64_t end = record->count ? record->time :
				       psample_now(PSAMPLE_MONOTONIC);

	tracker->doubt_at = PSAMPLE_MAX(tracker->doubt_at, end);
	if (record->count)
		tracker->lost_at = end;
}

static void psample_tracker_sweep(struct psample_tracker *tracker, int probe)
{
	psample_tasks_sweep(&tracker->tasks, probe);
	tracker->nr_exits = 0;
#ifndef PSAMPLE_CORE
	psample_sweep_modules(tracker);
#endif
}

/*
 * The dead keep their mappings for two sweeps, so little room means more of
 * those. A sweep visits every thread, so many threads mean fewer.
 */
static size_t psample_exits_per_sweep(const struct psample_tracker *tracker)
{
	size_t fit = psample_room(&tracker->stage.setup->memory) /
		     PSAMPLE_ROOM_PER_EXIT;

	return PSAMPLE_MIN(fit, (size_t)PSAMPLE_EXITS_PER_SWEEP) +
	       tracker->tasks.threads.array.count / 8;
}

static int psample_tracker_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_tracker *tracker = (struct psample_tracker *)stage;
	struct psample_thread *thread;

	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
		psample_track_sample(tracker, record);
		break;
	case PSAMPLE_RECORD_MMAP:
		if (record->pid &&
		    psample_thread_of(tracker, record->pid, record->tid))
			psample_track_mmap(tracker, record);
		break;
	case PSAMPLE_RECORD_COMM:
		if (record->pid)
			psample_track_comm(tracker, record);
		break;
	case PSAMPLE_RECORD_FORK:
		if (record->pid)
			psample_track_fork(tracker, record);
		break;
	case PSAMPLE_RECORD_EXIT:
		thread = psample_thread_find(&tracker->tasks, record->tid);
		if (thread && record->tid)
			thread->exited = 1;
		if (++tracker->nr_exits >= psample_exits_per_sweep(tracker))
			psample_tracker_sweep(tracker, 0);
		break;
	case PSAMPLE_RECORD_LOST:
		if (!record->only_samples)
			psample_track_loss(tracker, record);
		break;
	case PSAMPLE_RECORD_SCAN:
		if (!record->pid)
			psample_scan_target(tracker);
#ifndef PSAMPLE_IN_HEADER
		else if (psample_track_thread(tracker, record->pid, record->tid,
					      record->comm) &&
			 record->count)
			psample_read_maps(tracker, record, 1);
#endif
		break;
	case PSAMPLE_RECORD_SLICE:
		psample_tracker_sweep(
			tracker,
			!(++tracker->nr_slices % PSAMPLE_SLICES_PER_PROBE) ||
				tracker->lost_at + PSAMPLE_SECOND >
					record->time);
		break;
	case PSAMPLE_RECORD_CLOSE:
		if (!PSAMPLE_WITH_CLOSE)
			break;
		psample_tasks_free(&tracker->tasks);
		psample_modules_free(&tracker->modules);
		break;
	default:
		break;
	}
	return 1;
}

struct psample_tracker *psample_add_tracker(struct psample_setup *setup)
{
	struct psample_tracker *tracker =
		(struct psample_tracker *)psample_add_stage(
			setup, PSAMPLE_AT_TRACKER, psample_tracker_take,
			sizeof(*tracker));

	if (!tracker)
		return NULL;
	psample_tasks_init(&tracker->tasks, &setup->memory);
	tracker->doubt_at = 1; /* of a process that has never been known */
	if (psample_modules_init(&tracker->modules, &setup->memory) ||
	    !(tracker->unknown = psample_module_named(
		      &tracker->modules, PSAMPLE_KIND_LABEL, "[unknown]", 0)) ||
	    !(tracker->kernel = psample_module_named(
		      &tracker->modules, PSAMPLE_KIND_KERNEL, "[kernel]", 0)))
		psample_no_memory(&setup->log);
	return tracker;
}
