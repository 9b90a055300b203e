/* The CPUs to watch, and a ring for each. */
#include <sys/mman.h>

#include "../base/format.h"
#include "proc.h"
#include "source.h"

enum {
	PSAMPLE_SMALL_RING = 256 << 10,
	PSAMPLE_LARGE_RING = 1 << 20,
	/* A record less its stack: the longest path, or 1,000 frames more. */
	PSAMPLE_PLAIN_RECORD = 4352,
	PSAMPLE_CHAIN_RECORD = 8704
};

/* Offline ones too: a task's event waits there for the CPU to return. */
static void psample_present_cpus(const struct psample_source *source,
				 char *list, size_t size)
{
	struct psample_attr attr;
	int last = 0, fd;

	psample_read_file("/sys/devices/system/cpu/present", list, size);
	if (psample_next_cpu(list, -1) >= 0)
		return;
	psample_plain_attr(source, &attr);
	for (; (fd = psample_perf_open(source, &attr, 0, last + 1)) >= 0;
	     last++)
		close(fd);
	psample_format(list, size, "0-%d", last);
}

int psample_source_cpus(struct psample_source *source, const char *list)
{
	struct psample_rings *rings = &source->rings;
	int any = source->count_only && !list &&
		  source->scope != PSAMPLE_WHOLE_CPUS;
	char present[256];
	int cpu = -1;

	psample_present_cpus(source, present, sizeof(present));
	while ((cpu = psample_next_cpu(present, cpu)) >= 0)
		source->nr_cpus++;
	rings->ring = (struct psample_ring *)psample_alloc(
		source->memory, source->nr_cpus * sizeof(*rings->ring));
	if (!rings->ring)
		return psample_no_memory(source->log);
	if (any) {
		rings->ring[rings->count++].cpu = -1;
		return 0;
	}
	if (!list)
		list = present;
	while ((cpu = psample_next_cpu(list, cpu)) >= 0 &&
	       psample_next_cpu(present, cpu - 1) == cpu)
		rings->ring[rings->count++].cpu = cpu;
	if (cpu == -1)
		return 0;
	return psample_say(source->log, -EINVAL,
			   "'%s' is not a list of CPUs here; choose from %.*s",
			   list, (int)strspn(present, "0123456789,-"), present);
}

void psample_source_unmap(struct psample_source *source)
{
	struct psample_rings *rings = &source->rings;
	struct psample_ring *ring;

	for (ring = rings->ring; ring && ring < rings->ring + rings->count;
	     ring++) {
		if (ring->page) {
			munmap(ring->page, rings->page_size + rings->size);
			close(ring->fd);
		}
		ring->page = NULL;
	}
}

/* An idle event of our own holds each ring, since any target may exit. */
static int psample_map_rings(struct psample_source *source)
{
	struct psample_rings *rings = &source->rings;
	struct psample_ring *ring;
	struct psample_attr attr;

	psample_plain_attr(source, &attr);
	attr.flags |= PSAMPLE_ATTR_WATERMARK;
	/* On boards new code takes longer to walk, so more room is kept. */
	attr.watermark = rings->size / 4;
#ifdef __x86_64__
	attr.watermark *= 2;
#endif
	for (ring = rings->ring; ring < rings->ring + rings->count; ring++) {
		void *page;

		ring->fd = psample_perf_open(source, &attr, 0, ring->cpu);
		if (ring->fd < 0)
			return ring->fd;
		page = mmap(NULL, rings->page_size + rings->size,
			    PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
		if (page == MAP_FAILED) {
			close(ring->fd);
			return -EPERM;
		}
		ring->page = (uint8_t *)page;
	}
	return 0;
}

/*
 * Room for a second of small samples or an eighth of a second of large ones,
 * but all rings together take at most a quarter of the memory.
 */
static uint32_t psample_ring_size(const struct psample_source *source,
				  uint32_t least)
{
	uint64_t wanted = source->stacks ? 512 : 64;
	uint32_t size = least;

	if (source->features & PSAMPLE_HAS_SNAPSHOT)
		wanted += source->stack_bytes;
	/* Nobody knows how often a period will pass, or a thread will wait. */
	if (source->frequency && !source->off_cpu)
		wanted *= source->frequency;
	else
		wanted *= PSAMPLE_MAX(source->frequency, 4000u);
	if (wanted > PSAMPLE_LARGE_RING)
		wanted = PSAMPLE_MAX(wanted / 9, (uint64_t)PSAMPLE_LARGE_RING);
	wanted = PSAMPLE_MAX(wanted, (uint64_t)PSAMPLE_SMALL_RING);
	while (size < wanted && size < 1u << 30 &&
	       size <= source->memory->limit / 8 / source->rings.count)
		size *= 2;
	return size;
}

int psample_source_map(struct psample_source *source, unsigned pages)
{
	struct psample_memory *memory = source->memory;
	struct psample_rings *rings = &source->rings;
	uint32_t least, wanted;
	uint64_t total;
	int error;

	rings->page_size = least = (uint32_t)psample_page_size();
	if (source->features & PSAMPLE_HAS_SNAPSHOT)
		rings->spare_size = source->stack_bytes;
	while (least <= rings->spare_size + 2048)
		least *= 2;
	rings->spare_size += source->stacks ? PSAMPLE_CHAIN_RECORD :
					      PSAMPLE_PLAIN_RECORD;
	wanted = pages ? least : psample_ring_size(source, least);
	while (wanted / rings->page_size < pages && wanted < 1u << 30)
		wanted *= 2;
	if (pages && least / rings->page_size / 2 >= pages)
		psample_say(
			source->log, PSAMPLE_WARNING,
			"the rings are raised to %u pages, to hold a sample",
			least / rings->page_size);

	total = (uint64_t)(wanted + rings->page_size) * rings->count;
	if (!memory->block && total + memory->used >= memory->limit)
		return psample_say(
			source->log, -ENOMEM,
			"the rings alone need %llu KiB; allow more memory (--memory), or make them smaller (-m)",
			(unsigned long long)(total >> 10));
	if (!memory->block)
		memory->limit -= (size_t)total;
	rings->spare = (uint8_t *)psample_alloc(memory, rings->spare_size);
	if (!rings->spare)
		return psample_no_memory(source->log);

	for (rings->size = wanted; (error = psample_map_rings(source));
	     rings->size /= 2) {
		psample_source_unmap(source);
		if (error == -EMFILE)
			return psample_out_of_files(source);
		if (rings->size == least)
			break;
	}
	if (!error && rings->size == wanted)
		return 0;
	return psample_say(
		source->log, error ? error : PSAMPLE_DEGRADED,
		"locked memory is short, so rings of %u KiB %s; raise ulimit -l or kernel.perf_event_mlock_kb",
		rings->size >> 10,
		error ? "cannot be had" : "are used, which overflow sooner");
}
