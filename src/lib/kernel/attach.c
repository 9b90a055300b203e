/* Opens the event on every thread or CPU of the target. */
#include "../base/table.h"
#include "proc.h"
#include "source.h"

enum {
	PSAMPLE_MAX_SCANS = 6,
	PSAMPLE_MAX_ATTEMPTS = 50
};

int psample_source_target(struct psample_source *source,
			  const struct psample_config *config)
{
	const int self[] = { (int)getpid(), 0 };
	const int *id = config->pids ? config->pids : config->tids;

	if (!!config->pids + !!config->tids + !!config->all_cpus > 1 ||
	    (id ? *id <= 0 : config->on_exec))
		return psample_say(
			source->log, -EINVAL,
			"give one target: processes, threads or all CPUs; only the first two can wait for an exec");
	source->on_exec = config->on_exec != 0;
	if (id)
		source->scope = config->pids ? PSAMPLE_PROCESSES :
					       PSAMPLE_THREADS;
	else if (config->all_cpus || config->cpus)
		source->scope = PSAMPLE_WHOLE_CPUS;
	else
		id = self;
	for (; id && *id > 0; id++) {
		uint32_t *target = (uint32_t *)psample_array_add(
			source->memory, &source->targets, sizeof(*target), 1);

		if (!target)
			return psample_no_memory(source->log);
		*target = (uint32_t)*id;
		if (source->scope == PSAMPLE_PROCESSES && !source->on_exec)
			*target = psample_process_of(*target);
	}
	return 0;
}

int psample_source_open(struct psample_source *source, enum psample_duty duty,
			int tid, const struct psample_ring *ring)
{
	struct psample_attr attr;
	int fd, error;

	psample_source_attr(source, duty, &attr);
	fd = psample_perf_open(source, &attr, tid, ring->cpu);
	if (fd < 0 || !ring->page ||
	    !ioctl(fd, PSAMPLE_IOC_SET_OUTPUT, ring->fd))
		return fd;
	error = -errno;
	close(fd);
	/* Newer kernels refuse like this once the thread has exited. */
	return tid > 0 && !psample_task_exists((uint32_t)tid) ? -ESRCH : error;
}

static int psample_attach_event(struct psample_source *source,
				enum psample_duty duty, int tid, unsigned ring)
{
	int fd = psample_source_open(source, duty, tid,
				     &source->rings.ring[ring]);
	struct psample_descriptor *descriptor;

	if (fd == -ENODEV || fd == -ENOENT)
		psample_say(
			source->log, PSAMPLE_WARNING,
			fd == -ENODEV ?
				"CPU %d is offline for now" :
				"CPU %d is left out: its PMU lacks the event; cpu-clock covers every CPU",
			source->rings.ring[ring].cpu);
	else if (fd < 0)
		return fd;
	if (fd == -ENOENT)
		return 0;
	descriptor = (struct psample_descriptor *)psample_array_add(
		source->memory, &source->descriptors, sizeof(*descriptor), 1);
	if (!descriptor) {
		if (fd >= 0)
			close(fd);
		return -ENOMEM;
	}
	descriptor->fd = PSAMPLE_MAX(fd, -1);
	descriptor->ring = (uint16_t)ring;
	descriptor->duty = (uint16_t)duty;
	return 0;
}

/* A @tid of -1 means whatever runs. */
static int psample_attach_thread(struct psample_source *source, int tid)
{
	enum psample_duty second = PSAMPLE_DUTY_MAIN;
	unsigned ring;
	int error = 0;

	if (source->off_cpu && !source->event.no_kernel)
		second = PSAMPLE_DUTY_SWITCHES;
	else if (!source->count_only && psample_needs_pmu(&source->event))
		second = PSAMPLE_DUTY_STANDBY;
	for (ring = 0; !error && ring < source->rings.count; ring++) {
		error = psample_attach_event(source, PSAMPLE_DUTY_MAIN, tid,
					     ring);
		if (!error && second)
			error = psample_attach_event(source, second, tid, ring);
	}
	return error;
}

/*
 * Attaches to the threads of @target that are not yet in @seen. They are all
 * listed first, so that none on the first list can have inherited the event.
 */
static int psample_attach_target(struct psample_source *source,
				 struct psample_table *seen, uint32_t target)
{
	uint32_t next = seen->array.count, tid;
	struct psample_folder folder;
	int error = -ESRCH, fits = 1;

	folder.fd = -1;
	if (source->scope != PSAMPLE_THREADS && !source->on_exec)
		psample_folder_open(&folder, target);
	tid = folder.fd < 0 ? target : psample_folder_next(&folder);
	for (; tid; tid = psample_folder_next(&folder))
		fits &= psample_table_add(seen, &tid) != 0;
	if (!fits)
		return -ENOMEM;
	/* It may have been named twice. */
	if (psample_table_find(seen, &target) - 1 < next)
		error = 0;
	while (next < seen->array.count && (!error || error == -ESRCH)) {
		int result = psample_attach_thread(
			source, ((const int *)seen->array.items)[next++]);

		if (result != -ESRCH)
			error = result;
	}
	return error;
}

static int psample_attach_failed(struct psample_source *source, int error,
				 uint32_t target)
{
	const char *kind = source->scope == PSAMPLE_THREADS ? "thread" :
							      "process";

	if (error == -ENOMEM)
		return psample_no_memory(source->log);
	if (error == -EMFILE)
		return psample_out_of_files(source);
	if (error == -ESRCH)
		return psample_say(source->log, error,
				   "there is no running %s %u; ps lists them",
				   kind, target);
	if (error != -EACCES && error != -EPERM)
		return psample_say(
			source->log, error,
			"the kernel refuses %s on this target (error %d); try cpu-clock, or 'psample doctor'",
			source->event.name, -error);
	if (target)
		return psample_say(
			source->log, error,
			"no permission to watch %s %u; run as its owner, or as root",
			kind, target);
	return psample_say(
		source->log, error,
		"no permission to watch whole CPUs: kernel.perf_event_paranoid is %ld; set it to 0, run as root, or choose a process",
		psample_paranoia());
}

/*
 * A thread that is born meanwhile may or may not inherit the event, so the
 * scan is repeated until it finds nothing new.
 */
static int psample_attach_targets(struct psample_source *source)
{
	const uint32_t *targets = (const uint32_t *)source->targets.items;
	struct psample_table seen;
	uint32_t scan, known, i;

	psample_table_init(&seen, source->memory, 4, 4);
	for (scan = 0; scan < PSAMPLE_MAX_SCANS; scan++) {
		known = seen.array.count;
		for (i = 0; i < source->targets.count && !source->log->error;
		     i++) {
			int error = psample_attach_target(source, &seen,
							  targets[i]);

			if (error && (error != -ESRCH || !scan))
				psample_attach_failed(source, error,
						      targets[i]);
		}
		if (seen.array.count == known)
			break;
	}
	source->raced = scan > 1;
	psample_table_free(&seen);
	return source->log->error;
}

int psample_source_attach(struct psample_source *source)
{
	unsigned attempt;
	int error;

	if (source->scope == PSAMPLE_WHOLE_CPUS) {
		error = psample_attach_thread(source, -1);
		return error ? psample_attach_failed(source, error, 0) : 0;
	}
	/*
	 * Samples say which event took them, but counts cannot be told apart.
	 */
	for (attempt = 1;; attempt++) {
		error = psample_attach_targets(source);
		if (error || !source->raced || !source->count_only)
			return error;
		if (attempt == PSAMPLE_MAX_ATTEMPTS)
			return psample_say(
				source->log, PSAMPLE_DEGRADED,
				"threads start so fast that some may be counted twice; count the program from its start");
		psample_source_detach(source);
	}
}
