/* The source's calls: switching the events, and reading records and counts. */
#include "perf.h"

enum {
	PSAMPLE_PR_SET_NAME = 15,
	PSAMPLE_PR_GET_NAME = 16,
	PSAMPLE_LONG_BITS = 8 * sizeof(long)
};

static void psample_perf_switch(struct psample_perf *perf, int on)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++)
		if (!psample_is_dormant(
			    &perf->setup->events[descriptor->event]))
			ioctl(descriptor->fd,
			      on ? PSAMPLE_PERF_EVENT_IOC_ENABLE :
				   PSAMPLE_PERF_EVENT_IOC_DISABLE,
			      0);
	perf->stopped = perf->disabled = !on;
	perf->source.drained_to = psample_now(PSAMPLE_MONOTONIC);
	perf->in_pass = 0;
}

static void psample_perf_start(struct psample_source *source)
{
	psample_perf_switch((struct psample_perf *)source, 1);
}

static void psample_perf_stop(struct psample_source *source)
{
	psample_perf_switch((struct psample_perf *)source, 0);
}

void psample_descriptor_read(struct psample_descriptor *descriptor)
{
	uint64_t values[5] = { 0 };

	if (read(descriptor->fd, values, sizeof(values)) <= 0)
		return;
	memcpy(&descriptor->counter, values, sizeof(descriptor->counter));
	descriptor->lost = values[4];
}

/*
 * A thread's time counts as enabled on every CPU's event alike. Its time on
 * CPUs that are only tracked is taken off, being no reason to scale a count.
 */
static struct psample_counter psample_perf_read(struct psample_source *source,
						unsigned event, int cpu)
{
	struct psample_perf *perf = (struct psample_perf *)source;
	struct psample_counter sum = { 0, 0, 0 };
	struct psample_descriptor *one;
	uint64_t elsewhere = 0;
	uint32_t i;

	for (i = 0; (one = psample_descriptor_at(perf, i)); i++) {
		if ((cpu >= 0 && one->cpu != cpu) ||
		    (one->event != event && one->event != PSAMPLE_TRACKING))
			continue;
		psample_descriptor_read(one);
		if (one->cpu <= 0 || perf->setup->cpu_wide)
			sum.enabled_ns += one->counter.enabled_ns;
		if (one->event == event) {
			sum.value += one->counter.value;
			sum.running_ns += one->counter.running_ns;
		} else {
			elsewhere += one->counter.running_ns;
		}
	}
	sum.enabled_ns =
		PSAMPLE_MAX(sum.enabled_ns, sum.running_ns + elsewhere) -
		elsewhere;
	return sum;
}

/*
 * Before Linux 6.0, a loss is only told in front of a later record. So this
 * thread writes one, by giving itself its own name again on that CPU.
 */
static void psample_flush_losses(const struct psample_perf *perf, unsigned cpu)
{
	struct psample_perf_event_attr attr;
	unsigned long before[1024 / PSAMPLE_LONG_BITS] = { 0 };
	unsigned long only[PSAMPLE_COUNT(before)] = { 0 };
	char name[16];
	int fd;

	psample_idle_attr(perf, &attr);
	attr.disabled = 0;
	attr.comm = 1;
	fd = psample_perf_event_open(perf, &attr, 0, (int)cpu);
	ioctl(fd, PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT, perf->rings.ring[cpu].fd);
	only[cpu % 1024 / PSAMPLE_LONG_BITS] = 1UL << cpu % PSAMPLE_LONG_BITS;
	psample_syscall(SYS_sched_getaffinity, 0L, sizeof(before), before);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(only), only);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_GET_NAME, name);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_SET_NAME, name);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(before), before);
	close(fd);
}

/* Records and reads tell of the same losses; @total is what one of them has. */
static void psample_count_losses(struct psample_perf *perf,
				 struct psample_record *record, uint64_t total)
{
	record->count = total - PSAMPLE_MIN(total, perf->lost_told);
	perf->lost_told += record->count;
}

/* At a stop, gives the losses that no record told. Says if a ring filled. */
static int psample_settle_losses(struct psample_perf *perf,
				 struct psample_record *record)
{
	struct psample_descriptor *descriptor;
	uint64_t total = 0;
	uint32_t i, any = 0;

	for (i = 0; i < perf->rings.count; i++) {
		if (perf->rings.ring[i].was_full &&
		    !(perf->attr.read_format & PSAMPLE_PERF_FORMAT_LOST))
			psample_flush_losses(perf, i);
		any |= perf->rings.ring[i].was_full;
		perf->rings.ring[i].was_full = 0;
	}
	for (i = 0; any && (descriptor = psample_descriptor_at(perf, i)); i++) {
		psample_descriptor_read(descriptor);
		total += descriptor->lost;
	}
	record->type = PSAMPLE_RECORD_LOST;
	psample_count_losses(perf, record, total);
	perf->stopped = 0;
	return (int)any;
}

/* Gives a record its event, and a sample its weight. */
static void psample_perf_identify(struct psample_perf *perf,
				  struct psample_record *record)
{
	const struct psample_descriptor *descriptor =
		(const struct psample_descriptor *)psample_table_lookup(
			&perf->descriptors, &record->id);

	record->event = descriptor ? descriptor->event : 0;
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return;
	record->weight = perf->setup->events[record->event].period;
	if (!record->weight && record->rest_size >= 8) {
		memcpy(&record->weight, record->rest, 8);
		record->rest += 8;
		record->rest_size -= 8;
	}
}

static int psample_perf_next(struct psample_source *source,
			     struct psample_record *record)
{
	struct psample_perf *perf = (struct psample_perf *)source;
	struct psample_ring *ring;

	if (!perf->in_pass) {
		psample_rings_begin(&perf->rings);
		/* A run ends at its stop, however long the last drain takes. */
		if (!perf->disabled)
			source->drained_to = psample_now(PSAMPLE_MONOTONIC);
	}
	ring = psample_rings_next(&perf->rings);
	perf->in_pass = ring != NULL;
	if (!ring)
		return perf->stopped && psample_settle_losses(perf, record);
	psample_ring_take(&perf->rings, ring, record);
	if (record->type == PSAMPLE_RECORD_LOST)
		psample_count_losses(perf, record,
				     perf->lost_in_records += record->count);
	psample_perf_identify(perf, record);
	/* An old kernel has its own clock, but no record is of the future. */
	if (!perf->attr.use_clockid &&
	    (int64_t)(source->drained_to - record->time) < perf->clock_offset)
		perf->clock_offset =
			(int64_t)(source->drained_to - record->time);
	record->time = PSAMPLE_MIN(record->time + (uint64_t)perf->clock_offset,
				   source->drained_to);
	return 1;
}

static int psample_perf_fd(const struct psample_source *source, unsigned index)
{
	const struct psample_rings *rings =
		&((const struct psample_perf *)source)->rings;

	return index < rings->count ? rings->ring[index].fd : -1;
}

static void psample_perf_close(struct psample_source *source, int in_child)
{
	struct psample_perf *perf = (struct psample_perf *)source;

	psample_perf_detach(perf);
	psample_perf_unmap(perf, in_child);
	if (in_child)
		return;
	psample_table_free(&perf->descriptors);
	psample_free(&perf->setup->memory, perf->rings.ring);
	psample_free(&perf->setup->memory, perf->rings.spare);
}

int psample_perf_open(struct psample_perf *perf, struct psample_setup *setup)
{
	struct psample_perf_event_attr *attr = &perf->attr;

	perf->source.start = psample_perf_start;
	perf->source.stop = psample_perf_stop;
	perf->source.next = psample_perf_next;
	perf->source.read = psample_perf_read;
	if (PSAMPLE_WITH_CLOSE)
		perf->source.close = psample_perf_close;
	perf->source.fd = psample_perf_fd;
	perf->setup = setup;
	psample_table_init(&perf->descriptors, &setup->memory,
			   sizeof(struct psample_descriptor), sizeof(uint64_t));
	attr->type = PSAMPLE_PERF_TYPE_SOFTWARE;
	attr->disabled = attr->sample_id_all = 1;
	attr->exclude_kernel = attr->exclude_hv = 1;
	attr->inherit = setup->scope <= PSAMPLE_PROCESSES && !setup->cpu_wide;
	attr->sample_type = PSAMPLE_PERF_SAMPLE_IP | PSAMPLE_PERF_SAMPLE_TID |
			    PSAMPLE_PERF_SAMPLE_TIME | PSAMPLE_PERF_SAMPLE_ID;
	attr->read_format = PSAMPLE_PERF_FORMAT_TOTAL_TIME_ENABLED |
			    PSAMPLE_PERF_FORMAT_TOTAL_TIME_RUNNING |
			    PSAMPLE_PERF_FORMAT_ID;
	if (psample_perf_probe(perf))
		return setup->log.error;
	perf->clock_offset = attr->use_clockid ? 0 : INT64_MAX;
	return psample_perf_count_cpus(perf);
}
