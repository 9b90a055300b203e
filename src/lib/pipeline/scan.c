/* Learns from /proc what ran before the events were there to tell of it. */
#include "../kernel/proc.h"
#include "tracker.h"

/* A zombie keeps its name. Its process's mappings come from a live thread. */
static void psample_scan_thread(struct psample_tracker *tracker,
				struct psample_record *found, uint32_t tid)
{
	struct psample_process *process;
	struct psample_task_stat stat;

	if (!psample_read_stat(found->pid, tid, &stat) ||
	    !psample_track_thread(tracker, found->pid, tid, stat.comm) ||
	    stat.state == 'Z')
		return;
	found->tid = tid;
	found->comm = stat.comm;
	found->misc = (uint8_t)stat.state;
	found->count = 0;
	process = psample_process_find(&tracker->tasks, found->pid);
	/* A kernel thread has no mappings, so no loss puts them in doubt. */
	if (found->state != PSAMPLE_STATE_USER)
		process->known_at = UINT64_MAX;
	else if (process->read_at < found->time)
		found->count = psample_read_maps(tracker, found, 1);
	psample_push(tracker->stage.next, found);
}

static void psample_scan_task(struct psample_tracker *tracker, uint32_t id,
			      uint64_t time)
{
	struct psample_task_status status =
		psample_read_status(psample_open_task_file(id, 0, "status"));
	struct psample_record found;
	struct psample_folder threads;
	uint32_t tid;

	memset(&found, 0, sizeof(found));
	found.type = PSAMPLE_RECORD_FOUND;
	found.time = time;
	found.pid = status.pid ? status.pid : id;
	found.state = status.kernel_thread ? PSAMPLE_STATE_KERNEL :
					     PSAMPLE_STATE_USER;
	psample_scan_thread(tracker, &found, id);
	if (status.kernel_thread ||
	    tracker->stage.setup->scope == PSAMPLE_THREADS)
		return;
	psample_folder_open(&threads, id);
	while ((tid = psample_folder_next(&threads)))
		if (tid != id)
			psample_scan_thread(tracker, &found, tid);
}

void psample_scan_target(struct psample_tracker *tracker)
{
	struct psample_setup *setup = tracker->stage.setup;
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	struct psample_folder processes;
	uint32_t i;

	if (access("/proc/self/maps", F_OK))
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_PROC);
	for (i = 0; i < setup->targets.count; i++)
		psample_scan_task(tracker,
				  ((const uint32_t *)setup->targets.items)[i],
				  now);
	if (setup->scope != PSAMPLE_WHOLE_CPUS)
		return;
	psample_folder_open(&processes, 0);
	while ((i = psample_folder_next(&processes)))
		psample_scan_task(tracker, i, now);
	/* No event was running to tell what changed meanwhile. */
	tracker->doubt_at = psample_now(PSAMPLE_MONOTONIC);
}
