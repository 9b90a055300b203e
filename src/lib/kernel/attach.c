/* Opens the events on every thread or CPU of the target. */
#include "perf.h"
#include "proc.h"

enum {
	PSAMPLE_MAX_SCANS = 6,
	PSAMPLE_MAX_ATTEMPTS = 50
};

int psample_attach_as(struct psample_perf *perf,
		      const struct psample_perf_event_attr *attr,
		      unsigned event, int tid, int cpu)
{
	int fd = psample_perf_event_open(perf, attr, tid, cpu);
	uint64_t values[5] = { 0 }; /* count, two times, ID and losses */
	struct psample_descriptor *descriptor = NULL;
	int error = -ENOMEM;

	if (fd < 0)
		return fd;
	if (read(fd, values, sizeof(values)) < 0 ||
	    (perf->rings.count && ioctl(fd, PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT,
					perf->rings.ring[cpu].fd)))
		error = -errno;
	else
		descriptor = (struct psample_descriptor *)psample_table_get(
			&perf->descriptors, &values[3]);
	if (!descriptor) {
		close(fd);
		/* Newer kernels refuse a ring once the thread has exited. */
		return tid > 0 && !psample_task_exists((uint32_t)tid) ? -ESRCH :
									error;
	}
	descriptor->fd = fd;
	descriptor->cpu = cpu;
	descriptor->event = event;
	return 0;
}

static int psample_attach_event(struct psample_perf *perf, unsigned event,
				int tid, int cpu)
{
	struct psample_perf_event_attr attr;

	psample_event_attr(perf, event, &attr);
	return psample_attach_as(perf, &attr, event, tid, cpu);
}

static int psample_is_sampled(const struct psample_setup *setup, int tid,
			      int cpu)
{
	return (setup->scope != PSAMPLE_THREADS ||
		psample_is_target(setup, (uint32_t)tid)) &&
	       (!setup->cpus || psample_next_cpu(setup->cpus, cpu - 1) == cpu);
}

int psample_attach_cpu(struct psample_perf *perf, int tid, int cpu)
{
	struct psample_setup *setup = perf->setup;
	int sampled = psample_is_sampled(setup, tid, cpu), tracked = sampled;
	unsigned i;
	int error = 0;

	for (i = 0;
	     sampled && !error && i < setup->nr_events + perf->nr_helpers;
	     i++) {
		error = psample_attach_event(perf, i, tid, cpu);
		if (error == -ENOENT) {
			error = psample_say(&setup->log, PSAMPLE_DEGRADED,
					    PSAMPLE_DIAG_CPU_LACKS_EVENT,
					    setup->events[i].name,
					    (uint32_t)cpu, 0);
			tracked &= i > 0;
		}
	}
	if (!error && !tracked)
		error = psample_attach_event(perf, PSAMPLE_TRACKING, tid, cpu);
	if (error == -ENODEV && sampled)
		psample_say(&setup->log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_CPU_OFFLINE, "", (uint32_t)cpu, 0);
	return error == -ENODEV ? 0 : error;
}

/* A count on "any CPU" would cover only one of two clusters' PMUs. */
static int psample_attach_thread(struct psample_perf *perf, int tid)
{
	const struct psample_setup *setup = perf->setup;
	int cpu, error = 0;

	if (setup->count_only && tid > 0 && !setup->cpus &&
	    !psample_needs_pmu(setup->events))
		return psample_attach_cpu(perf, tid, -1);
	for (cpu = 0; !error && cpu < (int)setup->nr_cpus; cpu++)
		error = psample_attach_cpu(perf, tid, cpu);
	return error;
}

/*
 * Attaches to the threads of @target that are not yet in @seen. They are all
 * listed first, so that none on the first list can have inherited the event.
 * A lone thread's neighbours are tracked, since they may map its code.
 */
static int psample_attach_target(struct psample_perf *perf,
				 struct psample_table *seen, uint32_t target)
{
	const struct psample_setup *setup = perf->setup;
	uint32_t next = seen->array.count, tid = target;
	/* It may have been named twice. */
	int error = psample_table_find(seen, &target) ? 0 : -ESRCH, fits = 1;
	struct psample_folder folder;

	folder.fd = -1;
	if (!setup->on_exec &&
	    (setup->scope != PSAMPLE_THREADS || !setup->count_only))
		psample_folder_open(&folder, target);
	for (; tid; tid = psample_folder_next(&folder))
		fits &= psample_table_add(seen, &tid) != 0;
	while (next < seen->array.count && (!error || error == -ESRCH)) {
		int result = psample_attach_thread(
			perf, ((const int *)seen->array.items)[next++]);

		if (result != -ESRCH)
			error = result;
	}
	return fits ? error : -ENOMEM;
}

static int psample_attach_failed(struct psample_setup *setup, int error,
				 uint32_t target)
{
	const char *kind = setup->scope == PSAMPLE_THREADS ? "thread" :
							     "process";
	struct psample_log *log = &setup->log;

	if (error == -ENOMEM)
		return psample_no_memory(log);
	if (error == -ESRCH)
		return psample_say(log, error, PSAMPLE_DIAG_NO_TARGET, kind,
				   target, 0);
	if (error != -EACCES && error != -EPERM)
		return psample_call_failed(log, error,
					   "attaching to the target");
	if (target)
		return psample_say(log, error, PSAMPLE_DIAG_TARGET_FORBIDDEN,
				   kind, target, 0);
	return psample_say(log, error, PSAMPLE_DIAG_CPUS_FORBIDDEN, "",
			   psample_perf_event_paranoid(), 0);
}

/*
 * A thread that is born meanwhile may or may not inherit the event, so the
 * scan is repeated until it finds nothing new.
 */
static int psample_attach_targets(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	const uint32_t *targets = (const uint32_t *)setup->targets.items;
	struct psample_table seen;
	uint32_t scan, known = UINT32_MAX, i;

	psample_table_init(&seen, &setup->memory, 4, 4);
	for (scan = 0; scan < PSAMPLE_MAX_SCANS && seen.array.count != known;
	     scan++) {
		known = seen.array.count;
		for (i = 0; i < setup->targets.count && !setup->log.error;
		     i++) {
			int error =
				psample_attach_target(perf, &seen, targets[i]);

			if (error && (error != -ESRCH || !scan))
				psample_attach_failed(setup, error, targets[i]);
		}
	}
	perf->raced = scan > 2 && perf->attr.inherit;
	psample_table_free(&seen);
	return setup->log.error;
}

void psample_perf_detach(struct psample_perf *perf)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++)
		close(descriptor->fd);
}

int psample_perf_attach(struct psample_perf *perf)
{
	unsigned attempt;
	int error;

	if (perf->setup->cpu_wide) {
		error = psample_attach_thread(perf, -1);
		return error ? psample_attach_failed(perf->setup, error, 0) : 0;
	}
	for (attempt = 1;; attempt++) {
		error = psample_attach_targets(perf);
		if (error || !perf->raced || perf->may_race)
			return error;
		if (attempt == PSAMPLE_MAX_ATTEMPTS)
			return psample_tell(&perf->setup->log, PSAMPLE_DEGRADED,
					    PSAMPLE_DIAG_ATTACH_RACE);
		psample_perf_detach(perf);
		psample_table_free(&perf->descriptors);
	}
}
