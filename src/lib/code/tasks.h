/* Threads and processes, through fork, exec and exit. */
#ifndef PSAMPLE_CODE_TASKS_H
#define PSAMPLE_CODE_TASKS_H

#include "space.h"

/* Where a thread waits, for off-CPU time. */
struct psample_wait {
	uint64_t since; /* what has passed before this is charged; 0 if it runs
			 */
	uint64_t spare; /* nanoseconds short of a period, for the next wait */
	uint32_t stack;
	uint16_t cpu;
	uint8_t state;
	uint8_t has_stack;
};

struct psample_thread {
	uint32_t tid, pid;
	char comm[16];
	uint32_t tree_id;  /* in the profile, or 0 */
	uint8_t exited;	   /* 1, plus the sweeps since then */
	uint8_t in_kernel; /* a kernel thread */
	struct psample_wait wait;
};

struct psample_process {
	uint32_t pid, nr_threads;
	uint32_t trusted_in; /* the round in which .space was known to be whole
			      */
	uint32_t read_in;    /* the slice in which /proc was last asked */
	struct psample_space *space;
};

/* Pointers into these last until a task is added or swept. */
struct psample_tasks {
	struct psample_memory *memory;
	struct psample_table threads, processes;
	uint32_t nr_exits; /* since the last sweep */
};

void psample_tasks_init(struct psample_tasks *tasks,
			struct psample_memory *memory);
void psample_tasks_free(struct psample_tasks *tasks);

/* Each returns NULL for one that is not known. */
struct psample_thread *psample_thread_find(const struct psample_tasks *tasks,
					   uint32_t tid);
struct psample_process *psample_process_find(const struct psample_tasks *tasks,
					     uint32_t pid);

/* For going through them all; NULL past the last. */
struct psample_thread *psample_thread_at(const struct psample_tasks *tasks,
					 uint32_t index);

/* Adds a thread, in place of any that had its ID; NULL without memory. */
struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
					  uint32_t pid, uint32_t tid);

void psample_thread_name(struct psample_thread *thread, const char *comm);

void psample_tasks_fork(struct psample_tasks *tasks, uint32_t pid, uint32_t tid,
			const struct psample_thread *parent);

/*
 * Forgets threads that exited before the last sweep; until then they may still
 * be sampled. With @probe, it also looks for exits that no record told of.
 */
void psample_tasks_sweep(struct psample_tasks *tasks, int probe);

/* Marks the modules that are mapped as in use. */
void psample_tasks_mark(const struct psample_tasks *tasks);

#endif
