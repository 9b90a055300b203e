/* A CPU that goes offline drops its events for good, and their time stops. */
#include "guards.h"

struct psample_hotplug {
	struct psample_stage stage;
	struct psample_perf *perf;
	int just_started;  /* too briefly for a coarse clock to have moved */
	uint32_t *enabled; /* each CPU's time at the last look, cut short */
};

/* The old descriptors stay in the table, closed, for what they counted. */
static void psample_replug(struct psample_perf *perf, int cpu)
{
	struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++) {
		if (descriptor->cpu != cpu || descriptor->fd < 0)
			continue;
		psample_descriptor_read(descriptor);
		close(descriptor->fd);
		descriptor->fd = -1;
		if (!descriptor->event)
			psample_say(&perf->setup->log, PSAMPLE_WARNING,
				    PSAMPLE_DIAG_CPU_UNPLUGGED, "",
				    (uint32_t)cpu, 0);
	}
	psample_attach_cpu(perf, -1, cpu);
	for (; (descriptor = psample_descriptor_at(perf, i)); i++)
		if (!perf->setup->events[descriptor->event].dormant)
			ioctl(descriptor->fd, PSAMPLE_PERF_EVENT_IOC_ENABLE, 0);
}

static uint64_t psample_enabled_on(const struct psample_perf *perf, int cpu)
{
	struct psample_descriptor *descriptor;
	uint64_t sum = 0;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++) {
		if (descriptor->cpu != cpu || descriptor->fd < 0)
			continue;
		psample_descriptor_read(descriptor);
		sum += descriptor->counter.enabled_ns;
	}
	return sum;
}

static int psample_hotplug_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_hotplug *hotplug = (struct psample_hotplug *)stage;
	int cpu;

	hotplug->just_started |= record->type == PSAMPLE_RECORD_START;
	if (record->type != PSAMPLE_RECORD_TICK)
		return 1;
	for (cpu = 0; cpu < (int)stage->setup->nr_cpus; cpu++) {
		uint32_t enabled =
			(uint32_t)psample_enabled_on(hotplug->perf, cpu);

		if ((!enabled || enabled == hotplug->enabled[cpu]) &&
		    !hotplug->just_started)
			psample_replug(hotplug->perf, cpu);
		hotplug->enabled[cpu] = enabled;
	}
	hotplug->just_started = 0;
	return 1;
}

void psample_guard_hotplug(struct psample_perf *perf)
{
	struct psample_hotplug *hotplug =
		(struct psample_hotplug *)psample_add_stage(
			perf->setup, PSAMPLE_BEFORE_BOOKS, psample_hotplug_take,
			sizeof(*hotplug) +
				perf->setup->nr_cpus * sizeof(uint32_t));

	if (hotplug) {
		hotplug->perf = perf;
		hotplug->enabled = (uint32_t *)(hotplug + 1);
	}
}
