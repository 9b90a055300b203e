/* From a caller's config to the run's setup, before the kernel has its say. */
#include "../kernel/proc.h"
#include "stage.h"

/* What is wrong with @config, or NULL. */
static const char *psample_config_error(const struct psample_config *config)
{
	const int *ids = config->pids ? config->pids : config->tids;

	if (config->frequency && config->period)
		return "a frequency or a period, not both";
	if (config->period >> 63)
		return "a period below 2^63";
#ifndef PSAMPLE_CORE
	if ((unsigned)config->stacks > PSAMPLE_STACKS_FP)
		return ".stacks of 0, 1 or 2";
	if (config->stack_bytes > PSAMPLE_MAX_STACK_COPY)
		return "a stack copy of at most 65528 bytes";
	if (config->write && config->last_ms)
		return ".write or .last_ms, not both";
#endif
	if (config->count_only &&
	    (config->write || config->last_ms || config->stacks ||
	     config->off_cpu || (config->event && strchr(config->event, ','))))
		return "one event, and no stacks or capture, with .count_only";
	if (config->block && !config->memory)
		return "the size of .block in .memory";
	if (!!config->pids + !!config->tids + !!config->all_cpus > 1 ||
	    (ids ? *ids <= 0 : config->on_exec))
		return "one target: processes, threads or all CPUs; only the first two can wait for an exec";
	return NULL;
}

static int psample_take_events(struct psample_setup *setup,
			       const struct psample_config *config)
{
	const char *list = config->event ? config->event : "cpu-clock";
	unsigned i;

	do {
		struct psample_event *event = &setup->events[setup->nr_events];
		int extra = setup->nr_events == PSAMPLE_MAX_EVENTS;

		if (psample_event_parse(event, &list, &setup->log))
			return setup->log.error;
		for (i = 0; i < setup->nr_events; i++)
			extra |= !strcmp(setup->events[i].name, event->name);
		if (extra)
			return psample_say(&setup->log, -EINVAL,
					   PSAMPLE_DIAG_EXTRA_EVENT,
					   event->name, PSAMPLE_MAX_EVENTS, 0);
		if (!event->period && !event->frequency) {
			event->period = config->period;
			event->frequency = config->frequency;
		}
		if (setup->count_only)
			event->period = event->frequency = 0;
		else if (!event->period && !event->frequency &&
			 event->type == PSAMPLE_PERF_TYPE_TRACEPOINT)
			event->period = 1;
		else if (!event->period && !event->frequency)
			event->frequency = PSAMPLE_DEFAULT_HZ;
		setup->nr_events++;
	} while (*list++);
	return 0;
}

int psample_is_target(const struct psample_setup *setup, uint32_t id)
{
	uint32_t i;

	for (i = 0; i < setup->targets.count; i++)
		if (((const uint32_t *)setup->targets.items)[i] == id)
			return 1;
	return 0;
}

int psample_set_up(struct psample_setup *setup,
		   const struct psample_config *config)
{
	const int self[] = { (int)getpid(), 0 };
	const int *id = config->pids ? config->pids : config->tids;
	size_t size = config->cpus ? strlen(config->cpus) + 1 : 0;

	if (PSAMPLE_EMBEDDED && psample_config_error(config))
		return psample_say(&setup->log, -EINVAL,
				   PSAMPLE_DIAG_BAD_CONFIG,
				   psample_config_error(config), 0, 0);
	setup->stacks = config->stacks;
	setup->off_cpu = config->off_cpu != 0;
	setup->count_only = config->count_only != 0;
	setup->on_exec = config->on_exec != 0;
	setup->slice_length = PSAMPLE_SECOND;
	setup->cpu_wide = !id && (config->all_cpus || config->cpus);
	if (id)
		setup->scope = config->pids ? PSAMPLE_PROCESSES :
					      PSAMPLE_THREADS;
	else if (setup->cpu_wide)
		setup->scope = PSAMPLE_WHOLE_CPUS;
	else
		id = self;
	for (; id && *id > 0; id++) {
		uint32_t target = config->pids ?
					  psample_process_of((uint32_t)*id) :
					  (uint32_t)*id;

		if (!psample_array_append(&setup->memory, &setup->targets,
					  &target, sizeof(target), 1))
			return psample_no_memory(&setup->log);
	}
	if (size &&
	    !(setup->cpus = (char *)psample_alloc(&setup->memory, size)))
		return psample_no_memory(&setup->log);
	if (size)
		memcpy(setup->cpus, config->cpus, size);
	return psample_take_events(setup, config);
}
