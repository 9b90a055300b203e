/* The course of a run, and which threads are due for a sample at each tick. */
#include <sys/resource.h>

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

static void describe_source(struct psample_source *source,
			    const struct psample_config *config)
{
	unsigned long cpus[1024 / (8 * sizeof(long))] = { 0 };

	psample_event_parse(&source->event, "cpu-clock", source->log);
	source->stack_bytes = config->stack_bytes ? config->stack_bytes :
						    DEFAULT_STACK_COPY;
	/* That of init, since ours may have been narrowed. */
	syscall(SYS_sched_getaffinity, 1L, sizeof(cpus), cpus);
	for (size_t i = 0; i < PSAMPLE_COUNT(cpus); i++)
		for (; cpus[i]; cpus[i] &= cpus[i] - 1)
			source->nr_cpus++;
	source->nr_cpus += !source->nr_cpus;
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
		uint64_t exact = read_task_number(task, "schedstat");

		used = PSAMPLE_MAX(used, exact);
	}
	/* Scattered, so that parts of a period add up over many threads. */
	if (!task->born || is_old)
		task->paid = task->paid_in_calls =
			task->tid * SCATTER %
			(uint32_t)tracer.ps->source.period;
	if (is_old) {
		task->paid += task->used = used;
		task->paid_in_calls += time_in_calls(stat);
	}
	if (used > task->used) {
		tracer.used += used - task->used;
		task->used = used;
		task->busy_until = tracer.tick + tracer.ps->source.frequency;
	}
}

/*
 * A thread that can run may only be waiting for a CPU, so it gets no more
 * samples than its CPU time pays for. That time is told late: hence @advance.
 */
static void sample_if_due(struct task *task, const struct task_stat *stat,
			  uint32_t advance)
{
	const struct psample_source *source = &tracer.ps->source;
	uint64_t earned = task->used + advance, count;

	if (earned <= task->paid)
		return;
	/* One stop stands for the ticks that it is late by, within reason. */
	count = (earned - task->paid - 1) / source->period + 1;
	count = PSAMPLE_MIN(count, tracer.tick - task->settled);
	task->count = (uint32_t)PSAMPLE_MIN(count, 1 + source->frequency / 4);
	task->calls_count = time_in_calls(stat) + advance > task->paid_in_calls;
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
	const struct psample_source *source = &tracer.ps->source;
	uint32_t advance = PSAMPLE_MAX((uint32_t)source->period, PROC_TICK);
	uint32_t stride = 1 + tracer.tasks.array.count / IDLE_LOOKS;

	/* Less where threads queue; psample is one of the runnable. */
	if (runnable > source->nr_cpus + 1)
		advance = advance / (runnable - 1) * source->nr_cpus;
	for (uint32_t id = tracer.tasks.array.count; id; id--) {
		struct task *task = task_at(id);

		if (tracer.tick >= task->busy_until &&
		    tracer.tick - task->settled < stride)
			continue;
		if (look_at(task, advance))
			continue;
		psample_feed_exit(tracer.ps, task->tid);
		psample_table_remove(&tracer.tasks, id);
	}
}

int open_tracer(struct recording *recording)
{
	struct psample_config *config = &recording->run.config;
	unsigned wanted = config->frequency ? config->frequency : DEFAULT_HZ;
	struct psample *ps;
	int error;

	if (refused_flag(config))
		die(STATUS_USAGE,
		    "%s needs perf events; --ptrace samples the CPU time of a COMMAND, -p or -t",
		    refused_flag(config));
	config->frequency = PSAMPLE_MIN(wanted, MAX_HZ);
	error = psample_create(&recording->ps, config, 1);
	if (error)
		return error;
	tracer.recording = recording;
	tracer.ps = ps = recording->ps;
	describe_source(&ps->source, config);
	psample_table_init(&tracer.tasks, &ps->memory, sizeof(struct task),
			   sizeof(uint32_t));
	if (config->stacks && !(tracer.stack = psample_alloc(
					&ps->memory, ps->source.stack_bytes)))
		return psample_no_memory(&ps->log);
	if (!PSAMPLE_NATIVE || !prepare_stops())
		return psample_say(
			&ps->log, -EPERM,
			"ptrace cannot be used here; let the container call it, or leave out --ptrace");
	if (add_targets())
		return ps->log.error;
	look_at_all(0);
	/* A tick that waits for the target to sleep would never see it run. */
	setpriority(PRIO_PROCESS, 0, -20);
	if (wanted > MAX_HZ)
		psample_say(
			&ps->log, PSAMPLE_DEGRADED,
			"the rate is lowered to 1000 Hz, the most for --ptrace");
	return psample_say(
		&ps->log, PSAMPLE_WARNING,
		"ptrace cannot see the kernel, whose time goes to its caller; each sample stops a thread briefly, and can cut a system call short");
}

/* At a high priority on a slow CPU, every tick would leave the target none. */
static uint32_t ticks_to_rest(void)
{
	const struct psample_source *source = &tracer.ps->source;
	uint64_t now = psample_now(PSAMPLE_THREAD_TIME);
	uint64_t rest = (now - tracer.own_time) * 2 / source->period;

	tracer.own_time = now;
	return (uint32_t)PSAMPLE_MIN(rest, source->frequency / 4);
}

uint64_t poll_tracer(void)
{
	const struct psample *ps = tracer.ps;
	uint32_t hz = ps->source.frequency, before = tracer.tick, now;

	collect_stops();
	now = (uint32_t)((psample_present(ps) - ps->origin) /
			 ps->source.period);
	if (now - before > tracer.rest) {
		tracer.tick = now;
		look_at_all(add_newborns(now / hz != before / hz));
		collect_stops();
		tracer.rest = ticks_to_rest();
	}
	return (ps->origin +
		(tracer.tick + tracer.rest + UINT64_C(1)) * ps->source.period) /
		       PSAMPLE_MILLISECOND +
	       1;
}

static void explain_shortfall(struct psample *ps)
{
	uint64_t used = tracer.used;
	uint64_t by_proc =
		(uint64_t)(ps->user_ms + ps->system_ms) * PSAMPLE_MILLISECOND;
	uint32_t got = (uint32_t)ps->stats[PSAMPLE_STAT_SAMPLES], due;

	if (!ps->times_unknown)
		used = PSAMPLE_MAX(used, by_proc);
	due = (uint32_t)(used / ps->source.period);
	if (due >= got + LEAST_SHORTFALL && got < due - due / 5)
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%u of the %u samples due for the CPU time are missing: %s",
			due - got, due,
			tracer.nr_refused > (due - got) / 2 ?
				"tracing was refused; run as root, detach any debugger, and use a 64-bit psample for 64-bit programs" :
				"threads ran between psample's looks, or were short-lived; try -r 1");
	else if (!got)
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"no samples: the target ran for about %u ms; raise -F, or run it longer",
			(unsigned)(used / PSAMPLE_MILLISECOND));
	if (tracer.nr_repeats > LEAST_SHORTFALL + got / 5)
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%u samples came from only %u stops, as those were late; lower -F, or try -r 1",
			got, got - tracer.nr_repeats);
}

void stop_tracer(void)
{
	let_all_go();
	psample_stop(tracer.ps);
	explain_shortfall(tracer.ps);
	if (tracer.nr_interrupted)
		psample_say(&tracer.ps->log, PSAMPLE_WARNING,
			    "stops made up to %u system calls fail with EINTR",
			    tracer.nr_interrupted);
}

void close_tracer(void)
{
	psample_table_free(&tracer.tasks);
	psample_free(&tracer.ps->memory, tracer.stack);
}
