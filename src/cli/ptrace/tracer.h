/*
 * What the tracer's files share. A thread is only traced from the request to
 * stop until its registers are read. In between it is anybody's, so signals,
 * job control and debuggers work as ever, and a sleeper is never woken.
 */
#ifndef PTRACE_TRACER_H
#define PTRACE_TRACER_H

#include <sys/ptrace.h>

#include "cli/advice.h"
#include "lib/kernel/proc.h"
#include "lib/stacks/stacks.h"
#include "ptrace.h"

/* Times are nanoseconds on a CPU; ticks count sampling periods. */
struct task {
	uint32_t tid, pid;
	uint64_t used, paid; /* the latter in samples taken */
	uint64_t paid_in_calls;
	uint32_t born;	       /* tells it from a later one with its ID */
	uint32_t layout;       /* changes if its process's code may have */
	uint32_t stack_layout; /* that, when its stack was found */
	uint32_t settled; /* the tick at which it last slept or was sampled */
	uint32_t busy_until; /* it is looked at on every tick before this one */
	uint32_t count;	     /* the samples that its coming stop stands for */
	uint32_t calls_count; /* the most of those, if it stops in a call */
	uintptr_t stack_start, stack_end;
	bool gone;
	bool held; /* it is traced, and will stop */
};

struct tracer {
	struct psample_setup *setup;
	struct recording *recording;
	uint32_t period, frequency, stack_bytes;
	uint32_t unvisited; /* tasks, in this round of looking for stops */
	bool in_round;
	struct psample_table tasks;
	uint8_t *stack;
	uint32_t tick, rest; /* the latter are left out after it */
	uint64_t own_time;
	uint32_t newest, recent[2]; /* pids: now, and in the last two seconds */
	uint64_t used;		    /* by all tasks, since the start */
	uint32_t nr_samples, nr_repeats, nr_refused, nr_interrupted;
	bool early_kernel; /* before Linux 3.4 */
	bool letting_go;   /* stops are no longer sampled */
	struct psample_source source;
};

extern struct tracer tracer;

static inline uint64_t time_of_ticks(uint32_t count)
{
	return (uint64_t)count * tracer.period;
}

static inline struct task *task_at(uint32_t id)
{
	return psample_table_at(&tracer.tasks, id);
}

static inline struct task *find_task(uint32_t tid)
{
	return task_at(psample_table_find(&tracer.tasks, &tid));
}

/* Each libc declares ptrace() in its own way. */
static inline long trace(long request, uint32_t tid, long address, long data)
{
	return syscall(SYS_ptrace, request, (long)tid, address, data);
}

/* tasks.c. These are the numbers of fields in proc(5)'s "stat". */
enum {
	STAT_MINOR_FAULTS = 10,
	STAT_MAJOR_FAULTS = 12,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_START_TIME = 22,
	STAT_STACK = 28,
	STAT_CPU = 39
};

struct task_stat {
	struct psample_task_stat is;
	uint64_t field[STAT_CPU + 1];
};

struct task_status {
	uint32_t pid, parent, tracer;
	uint32_t own_signals, shared_signals; /* pending; the first 32 */
};

/* Both return whether the thread exists. */
bool read_task_stat(const struct task *task, struct task_stat *stat);
bool read_task_status(uint32_t tid, struct task_status *status);

/* The numbers that the thread's file @name starts with, or 0. */
uint64_t read_task_numbers(const struct task *task, const char *name,
			   uint64_t *second);

/* Returns 0, or the error that it has told of. */
int add_targets(void);

/* Adds what the target has started. Returns the machine's runnable threads. */
uint32_t add_newborns(bool look_again);

/* stops.c. Preparing returns whether this process may use ptrace at all. */
bool prepare_stops(void);
void ask_to_stop(struct task *task);
void reap(struct task *task);
void hold_if_ours(struct task *task);

/*
 * Goes on with the round: gives the next record of a thread that has stopped or
 * gone, and lets it go. Returns whether there is one.
 */
bool next_stop(struct psample_record *record);

/* Waits a second at most; later stops are let go of as they come. */
void let_all_go(void);

/* registers.c */
struct position {
	struct psample_snapshot snapshot;
	unsigned long pc, sp;
	bool in_call; /* it was stopped on its way out of a system call */
};

/* Returns whether it could. The snapshot comes set for psample's own kind. */
bool read_registers(const struct task *task, struct position *at);

#endif
