/* Switching and reading a source that is attached. */
#include "source.h"
#include "../base/system.h"

enum {
	PSAMPLE_PR_SET_NAME = 15,
	PSAMPLE_PR_GET_NAME = 16,
	PSAMPLE_LONG_BITS = 8 * sizeof(long)
};

static struct psample_descriptor *
psample_descriptor_at(const struct psample_source *source, uint32_t index)
{
	if (index >= source->descriptors.count)
		return NULL;
	return (struct psample_descriptor *)source->descriptors.items + index;
}

int psample_out_of_files(const struct psample_source *source)
{
	return psample_say(
		source->log, -EMFILE,
		"too many open files, at one for each thread and CPU; raise ulimit -n, or watch whole CPUs (-a)");
}

static void psample_switch(const struct psample_source *source,
			   const struct psample_descriptor *descriptor, int on)
{
	if (descriptor->fd < 0 ||
	    (descriptor->duty == PSAMPLE_DUTY_STANDBY && !source->on_standby))
		return;
	if (on)
		ioctl(descriptor->fd, PSAMPLE_IOC_ENABLE, 0);
	else
		ioctl(descriptor->fd, PSAMPLE_IOC_DISABLE, 0);
}

void psample_source_enable(struct psample_source *source, int on)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		psample_switch(source, descriptor, on);
}

/* Adds to @sum, and returns how long it has been enabled. */
static uint64_t psample_add_totals(const struct psample_source *source,
				   const struct psample_descriptor *descriptor,
				   struct psample_totals *sum)
{
	struct psample_totals own = { { 0, 0, 0 }, 0 };

	if (descriptor->fd < 0 || read(descriptor->fd, &own, sizeof(own)) <= 0)
		return 0;
	sum->lost += own.lost;
	if (descriptor->duty !=
	    (source->on_standby ? PSAMPLE_DUTY_STANDBY : PSAMPLE_DUTY_MAIN))
		return own.counter.enabled_ns;
	sum->counter.value += own.counter.value;
	sum->counter.running_ns += own.counter.running_ns;
	/* A thread's time is "enabled" on each CPU's event alike. */
	if (!descriptor->ring || source->scope == PSAMPLE_WHOLE_CPUS)
		sum->counter.enabled_ns += own.counter.enabled_ns;
	return own.counter.enabled_ns;
}

struct psample_totals psample_source_read(const struct psample_source *source)
{
	const struct psample_descriptor *descriptor;
	struct psample_totals sum = source->closed;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		psample_add_totals(source, descriptor, &sum);
	/* Time on CPUs that were not asked for is no reason to scale. */
	if (sum.counter.enabled_ns < sum.counter.running_ns ||
	    (source->rings.count && source->rings.ring->cpu >= 0 &&
	     source->rings.count < source->nr_cpus &&
	     source->scope != PSAMPLE_WHOLE_CPUS))
		sum.counter.enabled_ns = sum.counter.running_ns;
	return sum;
}

/* A CPU that goes offline drops its events for good, and their time stops. */
void psample_source_revive(struct psample_source *source)
{
	struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++) {
		const struct psample_ring *ring =
			&source->rings.ring[descriptor->ring];
		struct psample_totals ignored = source->closed;
		uint32_t before = descriptor->enabled;

		if (descriptor->fd >= 0) {
			if (descriptor->duty == PSAMPLE_DUTY_STANDBY &&
			    !source->on_standby)
				continue;
			descriptor->enabled = (uint32_t)psample_add_totals(
				source, descriptor, &ignored);
			if (descriptor->enabled != before)
				continue;
			psample_add_totals(source, descriptor, &source->closed);
			close(descriptor->fd);
			psample_say(
				source->log, PSAMPLE_WARNING,
				"CPU %d went offline; it is picked up within seconds of its return",
				ring->cpu);
		}
		descriptor->fd = psample_source_open(
			source, (enum psample_duty)descriptor->duty, -1, ring);
		psample_switch(source, descriptor, 1);
	}
}

/* Gives this thread its own name again, on that CPU and watched by its ring. */
static void psample_provoke_ring(const struct psample_source *source,
				 const struct psample_ring *ring)
{
	unsigned long before[1024 / PSAMPLE_LONG_BITS] = { 0 };
	unsigned long only[PSAMPLE_COUNT(before)] = { 0 };
	unsigned cpu = (unsigned)ring->cpu % 1024;
	struct psample_attr attr;
	char name[16];
	int fd;

	psample_plain_attr(source, &attr);
	attr.flags ^= PSAMPLE_ATTR_DISABLED | PSAMPLE_ATTR_COMM;
	fd = psample_perf_open(source, &attr, 0, ring->cpu);
	if (fd < 0)
		return;
	ioctl(fd, PSAMPLE_IOC_SET_OUTPUT, ring->fd);
	only[cpu / PSAMPLE_LONG_BITS] = 1UL << cpu % PSAMPLE_LONG_BITS;
	psample_syscall(SYS_sched_getaffinity, 0L, sizeof(before), before);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(only), only);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_GET_NAME, name);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_SET_NAME, name);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(before), before);
	close(fd);
}

void psample_source_provoke(struct psample_source *source)
{
	unsigned i;

	for (i = 0; i < source->rings.count; i++) {
		if (source->rings.ring[i].was_full)
			psample_provoke_ring(source, &source->rings.ring[i]);
		source->rings.ring[i].was_full = 0;
	}
}

void psample_source_detach(struct psample_source *source)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		if (descriptor->fd >= 0)
			close(descriptor->fd);
	source->descriptors.count = 0;
}
