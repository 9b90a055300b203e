/* The course of a run, and which threads are due for a sample at each tick. */
#include <sys/resource.h>

#include "lib/capture/capture.h"
#include "lib/guards/books.h"
#include "tracer.h"

enum {
	DEFAULT_HZ = 97,
	MAX_HZ = 1000,
	DEFAULT_STACK_COPY = 32768,
	PROC_TICK = 10000000, /* nanoseconds, in which "stat" counts */
	IDLE_LOOKS = 32,      /* at threads that sleep, in one tick */
	LEAST_SHORTFALL = 10  /* samples */
};

#define SCATTER 2654435761u

struct tracer tracer;

/* The flag that needs perf events, or NULL. */
static const char *refused_flag(const struct psample_config *config)
{
	if (config->all_cpus)
		return "-a";
	if (config->cpus)
		return "-C";
	if (config->event && strcmp(config->event, "cpu-clock"))
		return "-e";
	if (config->period)
		return "-c";
	if (config->ring_pages)
		return "-m";
	if (config->stacks == PSAMPLE_STACKS_FP)
		return "--call-graph fp";
	return config->off_cpu ? "--off-cpu" : NULL;
}

/* With a margin, since the kernel only estimates it, from its own ticks. */
static uint64_t time_in_calls(const struct task_stat *stat)
{
	return stat->field[STAT_SYSTEM_TIME] * (PROC_TICK + PROC_TICK / 4);
}

/* Brings .used up to date, which "schedstat" does better if there is one. */
static void note_time(struct task *task, const struct task_stat *stat)
{
	uint64_t used = PROC_TICK * (stat->field[STAT_USER_TIME] +
				     stat->field[STAT_SYSTEM_TIME]);
	/* A thread that executes a program takes over its leader's ID. */
	bool is_old = !tracer.tick || used + 3 * PROC_TICK < task->used;

	if (stat->is.state == 'R' || is_old) {
		uint64_t exact = read_task_numbers(task, "schedstat", NULL);

		used = PSAMPLE_MAX(used, exact);
	}
	/* Scattered, so that parts of a period add up over many threads. */
	if (!task->born || is_old)
		task->paid = task->paid_in_calls =
			task->tid * SCATTER % tracer.period;
	if (is_old) {
		task->paid += task->used = used;
		task->paid_in_calls += time_in_calls(stat);
	}
	if (used > task->used) {
		tracer.used += used - task->used;
		task->used = used;
		task->busy_until = tracer.tick + tracer.frequency;
	}
}

static OUT_OF_LINE uint32_t periods_owed(uint64_t earned, uint64_t paid)
{
	if (earned <= paid)
		return 0;
	return (uint32_t)((earned - paid - 1) / tracer.period + 1);
}

/*
 * A thread that can run may only be waiting for a CPU, so it gets no more
 * samples than its CPU time pays for. That time is told late: hence @advance.
 */
static void sample_if_due(struct task *task, const struct task_stat *stat,
			  uint32_t advance)
{
	uint32_t count = periods_owed(task->used + advance, task->paid);

	if (!count)
		return;
	/* One stop stands for the ticks that it is late by, within reason. */
	count = PSAMPLE_MIN(count, tracer.tick - task->settled);
	task->count = PSAMPLE_MIN(count, 1 + tracer.frequency / 4);
	task->calls_count = periods_owed(time_in_calls(stat) + advance,
					 task->paid_in_calls);
	task->settled = tracer.tick;
	/* A 32-bit psample cannot read the registers of a 64-bit program. */
	if (stat->field[STAT_STACK] == (uintptr_t)stat->field[STAT_STACK])
		ask_to_stop(task);
	if (!task->held) {
		tracer.nr_refused += task->count;
		task->count = 0;
	}
}

/* Returns whether it still exists. */
static bool look_at(struct task *task, uint32_t advance)
{
	struct task_stat stat;
	uint32_t born;

	if (!read_task_stat(task, &stat))
		return false;
	born = (uint32_t)stat.field[STAT_START_TIME] + 1;
	if (task->born && task->born != born)
		return false;
	note_time(task, &stat);
	task->born = born;
	if (stat.is.state == 'Z')
		reap(task);
	/* An exec can hand an ID from one thread to another, held or not. */
	if (stat.is.state == 't' || task->held)
		hold_if_ours(task);
	if (task->held)
		return true;
	if (stat.is.state == 'R' && tracer.tick)
		sample_if_due(task, &stat, advance);
	else
		task->settled = tracer.tick;
	return true;
}

static void look_at_all(uint32_t runnable)
{
	uint32_t advance = PSAMPLE_MAX(tracer.period, PROC_TICK);
	uint32_t stride = 1 + tracer.tasks.array.count / IDLE_LOOKS;

	/* Less where threads queue; psample is one of the runnable. */
	if (runnable > tracer.setup->nr_cpus + 1)
		advance = advance / (runnable - 1) * tracer.setup->nr_cpus;
	for (uint32_t id = tracer.tasks.array.count; id; id--) {
		struct task *task = task_at(id);

		if (tracer.tick >= task->busy_until &&
		    tracer.tick - task->settled < stride)
			continue;
		task->gone = task->gone || !look_at(task, advance);
	}
}

/* At a high priority on a slow CPU, every tick would leave the target none. */
static uint32_t ticks_to_rest(void)
{
	uint64_t now = psample_now(PSAMPLE_THREAD_TIME);
	uint64_t rest = (now - tracer.own_time) * 2 / tracer.period;

	tracer.own_time = now;
	return (uint32_t)PSAMPLE_MIN(rest, tracer.frequency / 4);
}

/* Returns whether one was due. */
static bool tick(void)
{
	uint32_t hz = tracer.frequency, before = tracer.tick, now;
	uint64_t origin = tracer.setup->origin;
	bool due;

	tracer.source.drained_to = psample_now(PSAMPLE_MONOTONIC);
	now = (uint32_t)((tracer.source.drained_to - origin) / tracer.period);
	due = !tracer.letting_go && now - before > tracer.rest;
	if (due) {
		tracer.tick = now;
		look_at_all(add_newborns(now / hz != before / hz));
		tracer.rest = ticks_to_rest();
	}
	tracer.source.due =
		origin + time_of_ticks(tracer.tick + tracer.rest + 1);
	return due;
}

/* Stops are looked for before a tick, and again after it. */
static int next_record(struct psample_source *source,
		       struct psample_record *record)
{
	(void)source;
	return next_stop(record) || (tick() && next_stop(record));
}

/* The ticks count from the run's origin, and the first is due at once. */
static void start(struct psample_source *source)
{
	/* What was used during -D is owed no samples. */
	if (tracer.recording->run.delay_ms)
		look_at_all(add_newborns(true));
	source->due = 1;
}

static void stop(struct psample_source *source)
{
	struct psample_log *log = &tracer.setup->log;

	(void)source;
	let_all_go();
	if (tracer.nr_repeats > LEAST_SHORTFALL + tracer.nr_samples / 5)
		psample_say(log, PSAMPLE_WARNING, DIAG_STOPS_LATE, "",
			    tracer.nr_samples,
			    tracer.nr_samples - tracer.nr_repeats);
	if (tracer.nr_interrupted)
		psample_say(log, PSAMPLE_WARNING, DIAG_CALLS_INTERRUPTED, "",
			    tracer.nr_interrupted, 0);
}

static struct psample_counter read_time(struct psample_source *source,
					unsigned event, int cpu)
{
	(void)source, (void)event, (void)cpu;
	return (struct psample_counter){ tracer.used, tracer.used,
					 tracer.used };
}

static void close_tracer(struct psample_source *source, int in_child)
{
	(void)source, (void)in_child;
	psample_table_free(&tracer.tasks);
	psample_free(&tracer.setup->memory, tracer.stack);
}

/* SIGCHLD tells of a stop. */
static int no_fd(const struct psample_source *source, unsigned index)
{
	(void)source, (void)index;
	return -1;
}

/* Those of init, since ours may have been narrowed. */
static unsigned count_cpus(void)
{
	unsigned long cpus[1024 / (8 * sizeof(long))] = { 0 };
	unsigned count = 0;

	syscall(SYS_sched_getaffinity, 1L, sizeof(cpus), cpus);
	for (size_t i = 0; i < PSAMPLE_COUNT(cpus); i++)
		for (; cpus[i]; cpus[i] &= cpus[i] - 1)
			count++;
	return count ? count : 1;
}

int open_tracer(struct recording *recording, struct psample_parts *parts,
		const struct psample_config *config)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	const char *refused = refused_flag(config);
	unsigned wanted = config->frequency ? config->frequency : DEFAULT_HZ;

	if (refused)
		die(STATUS_USAGE,
		    "%s needs perf events; --ptrace samples the CPU time of a COMMAND, -p or -t",
		    refused);
	tracer.source = (struct psample_source){ start,	       stop,
						 next_record,  read_time,
						 close_tracer, .fd = no_fd,
						 .due = 1 };
	tracer.recording = recording;
	tracer.setup = setup;
	setup->events->frequency = tracer.frequency =
		PSAMPLE_MIN(wanted, MAX_HZ);
	setup->events->period = tracer.period =
		(uint32_t)PSAMPLE_SECOND / tracer.frequency;
	setup->nr_cpus = count_cpus();
	parts->pipeline.source = &tracer.source;
	psample_table_init(&tracer.tasks, &setup->memory, sizeof(struct task),
			   sizeof(uint32_t));
	tracer.stack_bytes = config->stack_bytes ? config->stack_bytes :
						   DEFAULT_STACK_COPY;
	if (config->stacks &&
	    !(tracer.stack = psample_alloc(&setup->memory, tracer.stack_bytes)))
		return psample_no_memory(&setup->log);
	if (!PSAMPLE_NATIVE || !prepare_stops())
		return psample_tell(&setup->log, -EPERM, DIAG_PTRACE_FORBIDDEN);
	if (wanted > MAX_HZ)
		psample_say(&setup->log, PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_RATE_LOWERED, "--ptrace", wanted,
			    MAX_HZ);
	return setup->log.error;
}

static unsigned name_cause(uint64_t missing)
{
	return tracer.nr_refused > missing / 2 ? DIAG_TRACE_REFUSED :
						 DIAG_BETWEEN_LOOKS;
}

void attach_tracer(struct psample_parts *parts)
{
	parts->books->explain = name_cause;
	parts->capture->flags |= PSAMPLE_FLAG_PTRACE;
	if (add_targets())
		return;
	look_at_all(0);
	/* A tick that waits for the target to sleep would never see it run. */
	setpriority(PRIO_PROCESS, 0, -20);
	psample_tell(&tracer.setup->log, PSAMPLE_WARNING, DIAG_PTRACE_BLIND);
}
