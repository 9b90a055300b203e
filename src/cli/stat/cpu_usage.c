#include "cpu_usage.h"

#include <sys/resource.h>

#include "lib/kernel/proc.h"

static uint64_t microseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

static void add_ended_children(struct cpu_usage *usage)
{
	struct rusage children;

	usage->known &= !getrusage(RUSAGE_CHILDREN, &children);
	usage->user_us += microseconds(children.ru_utime);
	usage->system_us += microseconds(children.ru_stime);
}

static OUT_OF_LINE void add_task(struct cpu_usage *usage,
				 const struct psample_task_stat *stat)
{
	usage->user_us += stat->user_ms * 1000;
	usage->system_us += stat->system_ms * 1000;
}

static void add_tasks(struct cpu_usage *usage, const int *ids, bool threads)
{
	struct psample_task_stat stat;

	for (; *ids; ids++) {
		uint32_t id = (uint32_t)*ids;

		if (!psample_read_stat(id, threads ? id : 0, &stat))
			usage->known = false;
		add_task(usage, &stat);
	}
}

/* What COMMAND will be charged with when it has waited for them all. */
static void add_family(struct cpu_usage *usage, uint32_t parent)
{
	struct psample_task_stat stat;
	struct psample_folder folder;

	psample_folder_open(&folder, 0);
	for (uint32_t pid; (pid = psample_folder_next(&folder));)
		if (psample_read_stat(pid, 0, &stat) && stat.ppid == parent) {
			add_task(usage, &stat);
			add_family(usage, pid);
		}
}

static void add_cpus(struct cpu_usage *usage, const char *cpus)
{
	struct cpu_times spent;

	usage->known &= advance_cpu_times(&usage->cpus, cpus, &spent);
	for (unsigned cpu = 0; cpu < MAX_TIMED_CPUS; cpu++)
		for (unsigned mode = CPU_USER; mode < CPU_IDLE; mode++)
			*(mode == CPU_USER ? &usage->user_us :
					     &usage->system_us) +=
				spent.ticks[cpu][mode] * 1000ull * MS_PER_TICK;
}

/* Adds what a target that is not COMMAND has used so far. */
static void add_target(struct cpu_usage *usage,
		       const struct psample_config *config)
{
	if (!config->pids && !config->tids)
		add_cpus(usage, config->cpus);
	else if (config->cpus)
		usage->known = false;
	else
		add_tasks(usage, config->tids ? config->tids : config->pids,
			  config->tids);
}

/* The first readings are negated, so that adding the last leaves the run's. */
void begin_cpu_usage(struct cpu_usage *usage, const struct run *run)
{
	const struct psample_config *config = &run->config;
	bool is_command = config->pids == run->own_target;

	usage->user_us = usage->system_us = 0;
	usage->known = !run->cgroup;
	if (is_command)
		add_ended_children(usage);
	if (!config->pids && !config->tids)
		advance_cpu_times(&usage->cpus, config->cpus, NULL);
	else if (!is_command)
		add_target(usage, config);
	else if (run->delay_ms)
		add_family(usage, (uint32_t)getpid());
	usage->user_us = -usage->user_us;
	usage->system_us = -usage->system_us;
}

bool end_cpu_usage(struct cpu_usage *usage, const struct run *run)
{
	if (run->config.pids == run->own_target)
		add_ended_children(usage);
	else
		add_target(usage, &run->config);
	/* The kernel may shift a tick from one to the other. */
	usage->user_us = (uint64_t)PSAMPLE_MAX((int64_t)usage->user_us, 0);
	usage->system_us = (uint64_t)PSAMPLE_MAX((int64_t)usage->system_us, 0);
	return usage->known;
}
