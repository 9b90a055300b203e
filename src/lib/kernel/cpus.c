/* The CPUs, and a ring for each. */
#include <sys/mman.h>

#include "perf.h"
#include "proc.h"

enum {
	PSAMPLE_SMALL_RING = 256 << 10,
	PSAMPLE_LARGE_RING = 1 << 20,
	PSAMPLE_GUESSED_HZ = 4000 /* where nobody knows the rate */
};

/* Offline ones too: a task's event waits there for the CPU to return. */
int psample_perf_count_cpus(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr idle;
	int cpu = -1, count = 0, fd;
	char present[256];

	psample_idle_attr(perf, &idle);
	psample_read_file("/sys/devices/system/cpu/present", present,
			  sizeof(present));
	while ((cpu = psample_next_cpu(present, cpu)) >= 0)
		count = cpu + 1;
	/* Without /sys, the kernel is asked for one after another. */
	while (!*present &&
	       (fd = psample_perf_event_open(perf, &idle, 0, count)) >= 0)
		count += !close(fd);
	setup->nr_cpus = (unsigned)count;
	if (setup->cpus && psample_next_cpu(setup->cpus, count - 1) != -1)
		return psample_say(&setup->log, -EINVAL, PSAMPLE_DIAG_BAD_CPUS,
				   setup->cpus, setup->nr_cpus - 1, 0);
	return 0;
}

void psample_perf_unmap(struct psample_perf *perf, int in_child)
{
	struct psample_rings *rings = &perf->rings;

	while (rings->count) {
		struct psample_ring *ring = &rings->ring[--rings->count];

		if (!in_child)
			munmap(ring->page, rings->page_size + rings->size);
		close(ring->fd);
	}
}

/* An idle event of our own holds each ring, since any target may exit. */
static int psample_map_rings(struct psample_perf *perf, uint32_t rate)
{
	struct psample_perf_event_attr attr;
	struct psample_rings *rings = &perf->rings;

	psample_idle_attr(perf, &attr);
	attr.watermark = 1;
	/* Wake-ups are dear, but should leave 30 ms for the reader to come. */
	attr.wakeup_watermark = rings->size / (rings->size > rate / 16 ? 2 : 4);
	for (; rings->count < perf->setup->nr_cpus; rings->count++) {
		int fd = psample_perf_event_open(perf, &attr, 0,
						 (int)rings->count);
		void *page = mmap(NULL, rings->page_size + rings->size,
				  PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (page == MAP_FAILED) {
			int error = fd < 0 ? fd : -errno;

			close(fd);
			psample_perf_unmap(perf, 0);
			return error;
		}
		rings->ring[rings->count].page = (uint8_t *)page;
		rings->ring[rings->count].fd = fd;
	}
	return 0;
}

/* The bytes of samples that a busy CPU may write in a second. */
static uint32_t psample_ring_rate(const struct psample_perf *perf)
{
	const struct psample_setup *setup = perf->setup;
	uint32_t hz = 0, size = 64;
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		hz += setup->events[i].frequency ? setup->events[i].frequency :
						   (unsigned)PSAMPLE_GUESSED_HZ;
	if (PSAMPLE_WITH_STACKS && setup->off_cpu)
		hz = PSAMPLE_MAX(hz, (unsigned)PSAMPLE_GUESSED_HZ);
	if (PSAMPLE_WITH_STACKS && setup->stacks)
		size = 512 + perf->attr.sample_stack_user;
	return PSAMPLE_MIN(hz, UINT32_MAX / size) * size;
}

/* Room for a second of small samples, or a ninth of a second of large ones. */
static uint32_t psample_ring_size(const struct psample_setup *setup,
				  uint32_t wanted, uint32_t size)
{
	size_t most = psample_share_of(&setup->memory, PSAMPLE_FOR_RINGS) /
		      setup->nr_cpus;

	if (wanted > PSAMPLE_LARGE_RING)
		wanted = PSAMPLE_MAX(wanted / 9, (uint32_t)PSAMPLE_LARGE_RING);
	while ((size < wanted || size < PSAMPLE_SMALL_RING) &&
	       size < 1u << 30 && size <= most / 2)
		size *= 2;
	return size;
}

int psample_perf_map(struct psample_perf *perf, unsigned pages)
{
	struct psample_memory *memory = &perf->setup->memory;
	struct psample_log *log = &perf->setup->log;
	struct psample_rings *rings = &perf->rings;
	uint32_t least = (uint32_t)psample_page_size(), wanted;
	uint32_t rate = psample_ring_rate(perf);
	uint64_t total;
	int error;

	rings->page_size = least;
	rings->spare_size += PSAMPLE_LONGEST_RECORD;
	wanted = pages ? least : psample_ring_size(perf->setup, rate, least);
	while (wanted / least < pages && wanted < 1u << 30)
		wanted *= 2;
#ifndef PSAMPLE_CORE
	while (least <= perf->attr.sample_stack_user + 2048)
		least *= 2;
	if (pages && wanted < least)
		psample_say(log, PSAMPLE_WARNING, PSAMPLE_DIAG_RINGS_RAISED, "",
			    least / rings->page_size, 0);
	wanted = PSAMPLE_MAX(wanted, least);
#endif
	total = (uint64_t)(wanted + rings->page_size) * perf->setup->nr_cpus;
	if (!memory->block && total >= psample_room(memory))
		return psample_say_counts(log, -ENOMEM,
					  PSAMPLE_DIAG_RINGS_TOO_LARGE, "",
					  total >> 10, 0);
	if (!memory->block)
		memory->limit -= (size_t)total;
	rings->spare = (uint8_t *)psample_alloc(memory, rings->spare_size);
	rings->ring = (struct psample_ring *)psample_alloc(
		memory, perf->setup->nr_cpus * sizeof(*rings->ring));
	if (!rings->spare || !rings->ring)
		return psample_no_memory(log);

	rings->size = wanted;
	while ((error = psample_map_rings(perf, rate)) == -EPERM &&
	       rings->size > least)
		rings->size /= 2;
	perf->source.ring_size = rings->size;
	if (error && error != -EPERM)
		return psample_call_failed(log, error, "mapping a ring");
	if (error || rings->size < wanted)
		psample_say(log, error ? error : PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_LOCKED_MEMORY,
			    error ? "cannot be had" :
				    "are used, which overflow sooner",
			    rings->size >> 10, 0);
	return log->error;
}
