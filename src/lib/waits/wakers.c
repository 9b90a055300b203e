/*
 * Who ends a wait, and who has the CPU meanwhile. Either may be any task, so
 * these events watch whole CPUs, and their records go no further.
 */
#include "../base/format.h"
#include "../kernel/proc.h"
#include "waits.h"

#include <sys/stat.h>

#define PSAMPLE_FIRST_PID_NAMESPACE 0xeffffffcu /* its inode */

enum {
	/* A tracepoint's flags are its third byte. */
	PSAMPLE_IN_INTERRUPT = 0x08 | 0x10 | 0x40,
	PSAMPLE_NR_TURNS = 32,
	PSAMPLE_NR_SEEN = 256,
	/* Nobody is to blame for fewer nanoseconds of waiting for a CPU. */
	PSAMPLE_LEAST_DELAY = 200000
};

struct psample_turn {
	uint64_t start;
	uint32_t pid, tid;
};

struct psample_cpu_history {
	struct psample_turn turns[PSAMPLE_NR_TURNS];
	uint32_t last;
	int in_timer;
};

/* A task may be gone from /proc by the time that its name is wanted. */
struct psample_seen_task {
	uint64_t ready; /* since when it waits for a CPU, or 0 */
	uint32_t tid;
	int16_t is_target, left; /* 1 + the CPU that it was preempted on */
	char comm[16];
};

struct psample_wakers {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_cpu_history *cpus; /* NULL unless intervals are kept */
	uint32_t pid_offset;		  /* in a record of sched_waking */
	struct psample_seen_task seen[PSAMPLE_NR_SEEN];
};

/* It takes the place of another, and is named @comm unless that is NULL. */
static struct psample_seen_task *psample_see(struct psample_wakers *wakers,
					     uint32_t tid, const char *comm)
{
	struct psample_seen_task *task = &wakers->seen[tid % PSAMPLE_NR_SEEN];

	if (task->tid != tid)
		memset(task, 0, sizeof(*task));
	task->tid = tid;
	if (comm)
		memcpy(task->comm, comm, strlen(comm) % sizeof(task->comm) + 1);
	return task;
}

static const char *psample_name_of(struct psample_wakers *wakers, uint32_t pid,
				   uint32_t tid)
{
	struct psample_seen_task *task = psample_see(wakers, tid, NULL);
	struct psample_task_stat stat;

	if (!task->comm[0])
		psample_see(wakers, tid,
			    psample_read_stat(pid, tid, &stat) ? stat.comm :
								 "[unknown]");
	return task->comm;
}

static void psample_blame(struct psample_wakers *wakers,
			  struct psample_record *culprit, uint32_t victim,
			  enum psample_cause cause)
{
	if ((int32_t)culprit->tid < 0 || cause > PSAMPLE_CAUSE_TASK ||
	    !wakers->cpus)
		culprit->tid = 0;
	culprit->type = PSAMPLE_RECORD_CULPRIT;
	culprit->comm = culprit->tid ? psample_name_of(wakers, culprit->pid,
						       culprit->tid) :
				       "";
	culprit->parent_tid = victim;
	culprit->misc = cause;
	psample_push(wakers->stage.next, culprit);
}

/*
 * The raw record follows its size. The name, if it is there, ends at the pid.
 */
static void psample_note_wakeup(struct psample_wakers *wakers,
				struct psample_record *record)
{
	const char *raw = (const char *)record->rest + 4;
	struct psample_seen_task *task;
	uint32_t tid;

	if (record->rest_size < wakers->pid_offset + 8)
		return;
	memcpy(&tid, raw + wakers->pid_offset, sizeof(tid));
	task = psample_see(wakers, tid,
			   wakers->pid_offset >= 24 ?
				   raw + wakers->pid_offset - 16 :
				   NULL);
	if (!task->is_target &&
	    !psample_thread_find(&wakers->tracker->tasks, tid))
		return;
	if (!task->ready)
		task->ready = record->time;
	psample_blame(wakers, record, tid,
		      wakers->cpus && wakers->cpus[record->cpu].in_timer ?
			      PSAMPLE_CAUSE_TIMER :
		      raw[2] & PSAMPLE_IN_INTERRUPT ? PSAMPLE_CAUSE_INTERRUPT :
						      PSAMPLE_CAUSE_TASK);
}

static void psample_note_fork(struct psample_wakers *wakers,
			      const struct psample_record *record)
{
	char comm[16];

	memcpy(comm,
	       psample_name_of(wakers, record->parent_pid, record->parent_tid),
	       sizeof(comm));
	psample_see(wakers, record->tid, comm);
}

/* A switch away ends a turn, and the next is nobody's until one comes in. */
static void psample_note_turn(struct psample_cpu_history *cpu,
			      const struct psample_record *record)
{
	struct psample_turn *turn = &cpu->turns[cpu->last % PSAMPLE_NR_TURNS];

	turn->pid = record->pid;
	turn->tid = record->tid;
	cpu->in_timer = 0;
	if (!(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT))
		return;
	turn = &cpu->turns[++cpu->last % PSAMPLE_NR_TURNS];
	turn->start = record->time;
	turn->tid = 0;
}

/* Sets the IDs in @record to whoever had @cpu for longest since @ready. */
static void psample_find_holder(const struct psample_cpu_history *cpu,
				uint64_t ready, struct psample_record *record)
{
	const struct psample_turn *turns[PSAMPLE_NR_TURNS];
	uint64_t sums[PSAMPLE_NR_TURNS], most = 0, end = record->time, start;
	uint32_t victim = record->tid, i, first;

	record->tid = 0;
	for (i = 0; i < PSAMPLE_NR_TURNS && end > ready; i++) {
		turns[i] = &cpu->turns[(cpu->last - i) % PSAMPLE_NR_TURNS];
		start = PSAMPLE_MAX(turns[i]->start, ready);
		sums[i] = 0;
		for (first = 0; turns[first]->tid != turns[i]->tid;)
			first++;
		sums[first] += end - start;
		end = start;
		if (sums[first] > most && turns[i]->tid != victim) {
			most = sums[first];
			record->pid = turns[i]->pid;
			record->tid = turns[i]->tid;
		}
	}
}

/* A thread that is woken may be queued on another CPU than it left. */
static void psample_follow_target(struct psample_wakers *wakers,
				  const struct psample_record *record)
{
	struct psample_seen_task *task = psample_see(wakers, record->tid, NULL);
	int preempted = record->misc &
			PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	struct psample_record holder;

	if (wakers->cpus &&
	    !(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT) &&
	    task->ready && record->time > task->ready + PSAMPLE_LEAST_DELAY) {
		holder = *record;
		psample_find_holder(&wakers->cpus[task->left ? task->left - 1 :
							       record->cpu],
				    task->ready, &holder);
		psample_blame(wakers, &holder, record->tid,
			      PSAMPLE_CAUSE_UNKNOWN);
	}
	task->is_target = 1;
	task->ready = preempted ? record->time : 0;
	task->left = (int16_t)(preempted ? record->cpu + 1 : 0);
}

static int psample_wakers_take(struct psample_stage *stage,
			       struct psample_record *record)
{
	struct psample_wakers *wakers = (struct psample_wakers *)stage;

	if (record->event < PSAMPLE_WATCH_TASKS ||
	    record->event > PSAMPLE_WATCH_TIMER_EXIT ||
	    record->type == PSAMPLE_RECORD_LOST) {
		if (record->type == PSAMPLE_RECORD_SWITCH)
			psample_follow_target(wakers, record);
		return 1;
	}
	if (record->event != PSAMPLE_WATCH_TASKS)
		wakers->cpus[record->cpu].in_timer = record->event ==
						     PSAMPLE_WATCH_TIMER_ENTRY;
	else if (record->type == PSAMPLE_RECORD_SAMPLE)
		psample_note_wakeup(wakers, record);
	else if (record->type == PSAMPLE_RECORD_SWITCH)
		psample_note_turn(&wakers->cpus[record->cpu], record);
	else if (record->type == PSAMPLE_RECORD_COMM)
		psample_see(wakers, record->tid, record->comm);
	else if (record->type == PSAMPLE_RECORD_FORK)
		psample_note_fork(wakers, record);
	return 0;
}

int psample_watch(struct psample_perf *perf, unsigned event, const char *folder,
		  const char *name)
{
	struct psample_perf_event_attr attr;
	int cpu, cgroup = perf->cgroup, opened = 0;
	char path[96];

	psample_idle_attr(perf, &attr);
	attr.disabled = !perf->setup->on_exec;
	attr.exclude_kernel = attr.exclude_hv = 0;
	attr.sample_type = PSAMPLE_PERF_SAMPLE_IP | PSAMPLE_PERF_SAMPLE_TID |
			   PSAMPLE_PERF_SAMPLE_TIME | PSAMPLE_PERF_SAMPLE_ID;
	attr.context_switch = !name;
	attr.comm = attr.task = !name && event == PSAMPLE_WATCH_TASKS;
	if (name) {
		psample_format(path, sizeof(path), "%s/%s/id", folder, name);
		attr.type = PSAMPLE_PERF_TYPE_TRACEPOINT;
		attr.config = (uint64_t)psample_read_number(path, 0);
		attr.sample_period = 1;
		if (event == PSAMPLE_WATCH_TASKS)
			attr.sample_type |= PSAMPLE_PERF_SAMPLE_RAW;
	}
	perf->setup->events[event].period = 1;
	perf->cgroup = 0;
	for (cpu = 0; cpu < (int)perf->setup->nr_cpus; cpu++)
		opened |= !psample_attach_as(perf, &attr, event, -1, cpu);
	perf->cgroup = cgroup;
	return opened;
}

/* 0 if it is of no use: in a container, it has the host's number for a task. */
static uint32_t psample_find_pid_offset(const char *folder)
{
	struct stat status;
	char path[96], text[1024];
	const char *at;

	psample_format(path, sizeof(path), "%s/sched/sched_waking/format",
		       folder);
	if (psample_read_file(path, text, sizeof(text)) <= 0 ||
	    !(at = strstr(text, " pid;")) || !(at = strchr(at, ':')) ||
	    (!stat("/proc/self/ns/pid", &status) &&
	     status.st_ino != PSAMPLE_FIRST_PID_NAMESPACE))
		return 0;
	at++;
	return (uint32_t)psample_parse(&at, 10);
}

int psample_add_wakers(struct psample_tracker *tracker,
		       struct psample_perf *perf, const char *folder,
		       int keeps_intervals)
{
	struct psample_setup *setup = perf->setup;
	size_t nr_cpus = keeps_intervals ? setup->nr_cpus : 0;
	struct psample_wakers *wakers =
		(struct psample_wakers *)psample_add_stage(
			setup, PSAMPLE_BEFORE_BOOKS - 1, psample_wakers_take,
			sizeof(*wakers) + nr_cpus * sizeof(*wakers->cpus));
	int traced;

	if (!wakers)
		return 0;
	wakers->tracker = tracker;
	wakers->pid_offset = psample_find_pid_offset(folder);
	traced = wakers->pid_offset &&
		 psample_watch(perf, PSAMPLE_WATCH_TASKS, folder,
			       "sched/sched_waking");
	if (!nr_cpus)
		return traced;
	wakers->cpus = (struct psample_cpu_history *)(wakers + 1);
	psample_watch(perf, PSAMPLE_WATCH_TASKS, NULL, NULL);
	if (!traced)
		psample_tell(&setup->log, PSAMPLE_NOTE, PSAMPLE_DIAG_NO_WAKERS);
	else if (psample_watch(perf, PSAMPLE_WATCH_TIMER_EXIT, folder,
			       "timer/hrtimer_expire_exit"))
		psample_watch(perf, PSAMPLE_WATCH_TIMER_ENTRY, folder,
			      "timer/hrtimer_expire_entry");
	return traced;
}
