/* Opens a handle that speaks in flags, and gives only advice that applies. */
#include <unistd.h>

#include "cli/advice.h"
#include "run.h"

static unsigned facts;
static unsigned last_code;
static const struct run *opening;

static bool has_pmu(void)
{
	const struct psample_perf oldest = { .open_flags = 0 };
	const struct psample_perf_event_attr cycles = {
		.disabled = 1,
		.sample_period = 1000000,
		.exclude_kernel = geteuid() != 0
	};
	int fd = psample_perf_event_open(&oldest, &cycles, 0, -1);

	return fd >= 0 && !close(fd);
}

/* Some PMUs refuse to tell the modes apart; but ENOENT is about the event. */
static bool pmu_matters(const struct psample_diagnostic *diagnostic)
{
	return diagnostic->code == PSAMPLE_DIAG_TICK_BOUND ||
	       (diagnostic->code == PSAMPLE_DIAG_NO_PMU &&
		diagnostic->a != ENOENT && strchr(diagnostic->name, ':'));
}

static const char *words(const struct psample_diagnostic *diagnostic)
{
	bool pmu = OUTSIDE_MINI(true) && pmu_matters(diagnostic) && has_pmu();

	last_code = diagnostic->code;
	return advise(diagnostic, pmu ? facts | HAS_PMU : facts);
}

unsigned last_diagnostic(void)
{
	return last_code;
}

static unsigned facts_of(const struct psample_config *config)
{
	bool has_tasks = config->pids || config->tids;

	return (geteuid() ? 0 : IS_ROOT) |
	       (config->count_only ? 0 : IS_SAMPLING) |
	       (has_tasks ? 0 : HAS_CPU_TARGET) |
	       (config->tids ? HAS_THREAD_TARGET : 0) |
	       (config->off_cpu ? HAS_OFF_CPU : 0) |
	       (config->ring_pages ? HAS_PAGES : 0) |
	       (config->period || (config->event &&
				   strstr(config->event, "/period=")) ?
			HAS_PERIOD :
			0) |
	       (config->stack_bytes > PSAMPLE_MAX_STACK_COPY - 8 ?
			HAS_LARGEST_COPY :
			0) |
	       (config->stacks == PSAMPLE_STACKS_FP ? HAS_FP : 0);
}

static int choose_source(struct psample_parts *parts,
			 const struct psample_config *config)
{
#ifndef BUILD_MINI
	if (opening->cgroup)
		watch_cgroup(parts, opening->cgroup);
#endif
	return opening->hooks.before ? opening->hooks.before(parts, config) :
				       parts->pipeline.setup.log.error;
}

int open_handle(struct psample **ps, const struct psample_config *config,
		const struct run *run)
{
	struct psample_hooks hooks = run->hooks;

	facts = run->facts | facts_of(config);
	opening = run;
	hooks.before = choose_source;
	hooks.words = words;
	hooks.polls_often = 1;
	return psample_create(ps, config, &hooks);
}
