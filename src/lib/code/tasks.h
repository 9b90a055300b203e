/* Threads and processes, through fork, exec and exit. */
#ifndef PSAMPLE_CODE_TASKS_H
#define PSAMPLE_CODE_TASKS_H

#include "space.h"

struct psample_thread {
	uint32_t tid, pid;
	char comm[16];
	unsigned exited; /* 1, plus the sweeps since then */
};

struct psample_process {
	uint32_t pid, nr_threads;
	uint64_t known_at;  /* when .space was last known to be right */
	uint64_t read_at;   /* when /proc was last asked */
	uint32_t read_cost; /* in nanoseconds */
	struct psample_space *space;
};

/* Pointers into these last until a task is added or swept. */
struct psample_tasks {
	struct psample_table threads, processes;
};

static inline struct psample_thread *
psample_thread_find(const struct psample_tasks *tasks, uint32_t tid)
{
	return (struct psample_thread *)psample_table_lookup(&tasks->threads,
							     &tid);
}

static inline struct psample_process *
psample_process_find(const struct psample_tasks *tasks, uint32_t pid)
{
	return (struct psample_process *)psample_table_lookup(&tasks->processes,
							      &pid);
}

void psample_tasks_init(struct psample_tasks *tasks,
			struct psample_memory *memory);
void psample_tasks_free(struct psample_tasks *tasks);

/* Adds a thread, in place of any that had its ID; NULL without memory. */
struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
					  uint32_t pid, uint32_t tid,
					  const char *comm);

/*
 * Forgets threads that exited before the last sweep; until then they may still
 * be sampled. With @probe, it also looks for exits that no record told of.
 */
void psample_tasks_sweep(struct psample_tasks *tasks, int probe);

#endif
