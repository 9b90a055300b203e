#include "tasks.h"
#include "../base/system.h"

void psample_tasks_init(struct psample_tasks *tasks,
			struct psample_memory *memory)
{
	tasks->memory = memory;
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
		psample_space_drop(&processes[i].space, tasks->memory);
	psample_table_free(&tasks->threads);
	psample_table_free(&tasks->processes);
}

struct psample_thread *psample_thread_find(const struct psample_tasks *tasks,
					   uint32_t tid)
{
	return (struct psample_thread *)psample_table_at(
		&tasks->threads, psample_table_find(&tasks->threads, &tid));
}

struct psample_process *psample_process_find(const struct psample_tasks *tasks,
					     uint32_t pid)
{
	return (struct psample_process *)psample_table_at(
		&tasks->processes, psample_table_find(&tasks->processes, &pid));
}

struct psample_thread *psample_thread_at(const struct psample_tasks *tasks,
					 uint32_t index)
{
	if (index >= tasks->threads.array.count)
		return NULL;
	return (struct psample_thread *)tasks->threads.array.items + index;
}

/* A process goes with its last thread. */
static void psample_process_leave(struct psample_tasks *tasks, uint32_t pid)
{
	uint32_t id = psample_table_find(&tasks->processes, &pid);
	struct psample_process *process =
		(struct psample_process *)psample_table_at(&tasks->processes,
							   id);

	if (!process || --process->nr_threads)
		return;
	psample_space_drop(&process->space, tasks->memory);
	psample_table_remove(&tasks->processes, id);
}

struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
					  uint32_t pid, uint32_t tid)
{
	struct psample_thread *thread = psample_thread_find(tasks, tid);
	struct psample_process *process =
		(struct psample_process *)psample_table_at(
			&tasks->processes,
			psample_table_add(&tasks->processes, &pid));

	if (!process)
		return NULL;
	process->nr_threads++;
	if (thread)
		psample_process_leave(tasks, thread->pid);
	else
		thread = (struct psample_thread *)psample_table_at(
			&tasks->threads,
			psample_table_add(&tasks->threads, &tid));
	if (!thread) {
		psample_process_leave(tasks, pid);
		return NULL;
	}
	memset(thread, 0, sizeof(*thread));
	thread->tid = tid;
	thread->pid = pid;
	return thread;
}

void psample_thread_name(struct psample_thread *thread, const char *comm)
{
	memset(thread->comm, 0, sizeof(thread->comm));
	memcpy(thread->comm, comm,
	       PSAMPLE_MIN(strlen(comm), sizeof(thread->comm) - 1));
	thread->tree_id = 0;
}

void psample_tasks_fork(struct psample_tasks *tasks, uint32_t pid, uint32_t tid,
			const struct psample_thread *parent)
{
	struct psample_thread before = *parent;
	struct psample_thread *thread = psample_thread_new(tasks, pid, tid);
	struct psample_process *from, *to;

	if (!thread)
		return;
	psample_thread_name(thread, before.comm);
	from = psample_process_find(tasks, before.pid);
	to = psample_process_find(tasks, pid);
	if (!from || from == to)
		return;
	psample_space_drop(&to->space, tasks->memory);
	to->space = psample_space_share(from->space);
	to->trusted_in = from->trusted_in;
}

void psample_tasks_sweep(struct psample_tasks *tasks, int probe)
{
	uint32_t id;

	/* Downwards, since the last thread takes the place of one removed. */
	for (id = tasks->threads.array.count; id; id--) {
		struct psample_thread *thread =
			psample_thread_at(tasks, id - 1);

		if (thread->exited > 1) {
			psample_process_leave(tasks, thread->pid);
			psample_table_remove(&tasks->threads, id);
		} else if (thread->exited ||
			   (probe && !psample_task_exists(thread->tid))) {
			thread->exited++;
			thread->wait.since = 0;
		}
	}
	tasks->nr_exits = 0;
}

void psample_tasks_mark(const struct psample_tasks *tasks)
{
	const struct psample_process *processes =
		(const struct psample_process *)tasks->processes.array.items;
	uint32_t i;

	for (i = 0; i < tasks->processes.array.count; i++)
		psample_space_mark(processes[i].space);
}
