#include "tasks.h"
#include "../base/format.h"
#include "../base/system.h"

void psample_tasks_init(struct psample_tasks *tasks,
			struct psample_memory *memory)
{
	psample_table_init(&tasks->threads, memory,
			   sizeof(struct psample_thread), sizeof(uint32_t));
	psample_table_init(&tasks->processes, memory,
			   sizeof(struct psample_process), sizeof(uint32_t));
}

void psample_tasks_free(struct psample_tasks *tasks)
{
	struct psample_process *processes =
		(struct psample_process *)tasks->processes.array.items;
	uint32_t i;

	for (i = 0; i < tasks->processes.array.count; i++)
		psample_space_drop(&processes[i].space,
				   tasks->processes.memory);
	psample_table_free(&tasks->threads);
	psample_table_free(&tasks->processes);
}

/* A process goes with its last thread. */
static void psample_process_leave(struct psample_tasks *tasks, uint32_t pid)
{
	struct psample_process *process = psample_process_find(tasks, pid);

	if (--process->nr_threads)
		return;
	psample_space_drop(&process->space, tasks->processes.memory);
	psample_table_remove(&tasks->processes,
			     psample_table_find(&tasks->processes, &pid));
}

struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
					  uint32_t pid, uint32_t tid,
					  const char *comm)
{
	struct psample_process *process =
		(struct psample_process *)psample_table_get(&tasks->processes,
							    &pid);
	struct psample_thread *thread = psample_thread_find(tasks, tid);

	if (!process)
		return NULL;
	process->nr_threads++;
	if (thread)
		psample_process_leave(tasks, thread->pid);
	else
		thread = (struct psample_thread *)psample_table_get(
			&tasks->threads, &tid);
	if (!thread) {
		psample_process_leave(tasks, pid);
		return NULL;
	}
	memset(thread, 0, sizeof(*thread));
	thread->tid = tid;
	thread->pid = pid;
	psample_format(thread->comm, sizeof(thread->comm), "%s", comm);
	return thread;
}

void psample_tasks_sweep(struct psample_tasks *tasks, int probe)
{
	uint32_t id;

	/* Downwards, since the last thread takes the place of one removed. */
	for (id = tasks->threads.array.count; id; id--) {
		struct psample_thread *thread =
			(struct psample_thread *)psample_table_at(
				&tasks->threads, id);

		if (thread->exited > 1) {
			psample_process_leave(tasks, thread->pid);
			psample_table_remove(&tasks->threads, id);
		} else if (thread->exited ||
			   (probe && !psample_task_exists(thread->tid))) {
			thread->exited++;
		}
	}
}
