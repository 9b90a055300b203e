/*
 * Keeps tasks and mappings in step with the kernel's records, and with /proc.
 */
#include "../kernel/proc.h"
#include "handle.h"

enum {
	PSAMPLE_EXITS_PER_SWEEP = 256,
	PSAMPLE_MAX_EAGER_MODULES = 512
};

static void psample_tasks_overflow(struct psample *ps)
{
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"some tasks or mappings found no memory, so their samples are [other] or [unknown]; allow more (--memory)");
}

static int psample_tasks_fit(struct psample *ps)
{
	if (psample_room(ps) >= ps->profile.eighth)
		return 1;
	psample_tasks_overflow(ps);
	return 0;
}

static struct psample_thread *psample_add_thread(struct psample *ps,
						 uint32_t pid, uint32_t tid,
						 const char *comm)
{
	struct psample_thread *thread = NULL;

	if (psample_tasks_fit(ps))
		thread = psample_thread_new(&ps->profile.tasks, pid, tid);
	if (thread)
		psample_thread_name(thread, comm);
	return thread;
}

struct psample_thread *psample_thread_of(struct psample *ps, uint32_t pid,
					 uint32_t tid)
{
	struct psample_thread *thread =
		psample_thread_find(&ps->profile.tasks, tid);
	struct psample_task_stat stat;
	const char *comm = tid ? "[unknown]" : "swapper";

	if (thread && thread->pid == pid)
		return thread;
	/* A task that is being reaped loses its numbers one by one. */
	if (pid == UINT32_MAX || tid == UINT32_MAX)
		pid = tid = UINT32_MAX;
	else if (tid && psample_read_stat(pid, tid, &stat))
		comm = stat.comm;
	return psample_add_thread(ps, pid, tid, comm);
}

static void psample_add_mmap(struct psample *ps, uint32_t pid, uint32_t tid,
			     const struct psample_mmap *mmap)
{
	struct psample_modules *modules = &ps->profile.modules;
	struct psample_process *process =
		psample_process_find(&ps->profile.tasks, pid);
	struct psample_mapping mapping = { mmap->start, mmap->end, mmap->offset,
					   ps->profile.unknown };

	if (!process)
		return;
	/* Even without its module, it must hide what was there before. */
	if (psample_tasks_fit(ps))
		mapping.module = psample_module_get(modules, pid, mmap);
	if (!mapping.module ||
	    psample_space_add(&process->space, &ps->memory, &mapping)) {
		psample_tasks_overflow(ps);
		psample_space_drop(&process->space, &ps->memory);
	} else if (ps->source.scope != PSAMPLE_WHOLE_CPUS &&
		   modules->count < PSAMPLE_MAX_EAGER_MODULES) {
		/* By the time that it is sampled, the file may have gone. */
		psample_module_read(modules, mapping.module, tid, mmap->start,
				    mmap->end);
	}
}

/* Through the thread, since a leader that has exited shows no mappings. */
static unsigned psample_add_maps(struct psample *ps,
				 const struct psample_thread *thread)
{
	struct psample_process *process =
		psample_process_find(&ps->profile.tasks, thread->pid);
	struct psample_lines lines;
	struct psample_mmap mmap;
	unsigned count = 0;
	char *line;

	process->trusted_in = ps->profile.round;
	process->read_in = ps->profile.nr_slices;
	if (psample_lines_open(&lines,
			       psample_open_task_file(thread->pid, thread->tid,
						      "maps")))
		return 0;
	while ((line = psample_next_line(&lines))) {
		if (psample_parse_mmap(line, &mmap)) {
			psample_add_mmap(ps, thread->pid, thread->tid, &mmap);
			count++;
		}
	}
	psample_lines_close(&lines);
	return count;
}

void psample_read_maps(struct psample *ps, const struct psample_thread *thread)
{
	if (thread->tid && thread->tid != UINT32_MAX)
		psample_add_maps(ps, thread);
}

/* Returns whether it is a kernel thread. */
static int psample_synthesize_thread(struct psample *ps, uint32_t pid,
				     uint32_t tid)
{
	struct psample_task_stat stat;
	struct psample_thread *thread;

	if (!psample_read_stat(pid, tid, &stat) || stat.state == 'Z')
		return 0;
	thread = psample_add_thread(ps, pid, tid, stat.comm);
	ps->stats[stat.kernel_thread ? PSAMPLE_STAT_KERNEL_THREADS :
				       PSAMPLE_STAT_PROC_THREADS]++;
	if (thread && stat.kernel_thread)
		thread->in_kernel = 1;
	else if (thread &&
		 !psample_process_find(&ps->profile.tasks, pid)->trusted_in)
		ps->stats[PSAMPLE_STAT_PROC_MAPPINGS] +=
			psample_add_maps(ps, thread);
	return stat.kernel_thread;
}

static void psample_synthesize_process(struct psample *ps, uint32_t pid)
{
	struct psample_folder threads;
	uint32_t tid;

	if (psample_synthesize_thread(ps, pid, pid))
		return;
	psample_folder_open(&threads, pid);
	while ((tid = psample_folder_next(&threads)))
		if (tid != pid)
			psample_synthesize_thread(ps, pid, tid);
}

void psample_synthesize(struct psample *ps)
{
	const uint32_t *targets = (const uint32_t *)ps->source.targets.items;
	struct psample_folder processes;
	uint32_t i;

	if (access("/proc/self/maps", F_OK))
		psample_say(
			&ps->log, PSAMPLE_DEGRADED,
			"without /proc, threads and code from before the run stay unknown; mount -t proc proc /proc");
	for (i = 0; i < ps->source.targets.count; i++) {
		if (ps->source.scope == PSAMPLE_THREADS)
			psample_synthesize_thread(
				ps, psample_process_of(targets[i]), targets[i]);
		else
			psample_synthesize_process(ps, targets[i]);
	}
	if (ps->source.scope != PSAMPLE_WHOLE_CPUS)
		return;
	psample_folder_open(&processes, 0);
	while ((i = psample_folder_next(&processes)))
		psample_synthesize_process(ps, i);
}

static void psample_track_comm(struct psample *ps,
			       const struct psample_record *record)
{
	struct psample_tasks *tasks = &ps->profile.tasks;
	struct psample_thread *thread = psample_thread_find(tasks, record->tid);
	struct psample_process *process;

	/* A thread that executes a program takes over its leader's ID. */
	if (!thread || thread->exited || thread->pid != record->pid)
		psample_add_thread(ps, record->pid, record->tid, record->comm);
	else
		psample_thread_name(thread, record->comm);
	process = psample_process_find(tasks, record->pid);
	if (process && record->misc & PSAMPLE_MISC_EXEC) {
		psample_space_drop(&process->space, &ps->memory);
		process->trusted_in = ps->profile.round;
		process->read_in = 0;
	}
}

static void psample_track_exit(struct psample *ps, uint32_t tid)
{
	struct psample_tasks *tasks = &ps->profile.tasks;
	struct psample_thread *thread = psample_thread_find(tasks, tid);

	if (thread) {
		thread->exited = 1;
		thread->wait.since = 0;
	}
	/* Each sweep visits every thread, so many threads mean fewer sweeps. */
	if (++tasks->nr_exits >=
	    PSAMPLE_EXITS_PER_SWEEP + tasks->threads.array.count / 8)
		psample_tasks_sweep(tasks, 0);
}

void psample_track(struct psample *ps, const struct psample_record *record)
{
	const struct psample_thread *parent;

	if (!record->pid)
		return;
	switch (record->type) {
	case PSAMPLE_RECORD_MMAP:
		ps->stats[PSAMPLE_STAT_MMAPS]++;
		psample_thread_of(ps, record->pid, record->tid);
		psample_add_mmap(ps, record->pid, record->tid, &record->mmap);
		break;
	case PSAMPLE_RECORD_COMM:
		ps->stats[PSAMPLE_STAT_COMMS]++;
		psample_track_comm(ps, record);
		break;
	case PSAMPLE_RECORD_FORK:
		ps->stats[PSAMPLE_STAT_FORKS]++;
		parent = psample_thread_of(ps, record->parent_pid,
					   record->parent_tid);
		if (parent && psample_tasks_fit(ps))
			psample_tasks_fork(&ps->profile.tasks, record->pid,
					   record->tid, parent);
		break;
	case PSAMPLE_RECORD_EXIT:
		ps->stats[PSAMPLE_STAT_EXITS]++;
		psample_track_exit(ps, record->tid);
		break;
	}
}
