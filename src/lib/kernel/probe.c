/* Finds out what this kernel allows by trying it, and steps down to that. */
#include "../base/format.h"
#include "perf.h"

enum {
	PSAMPLE_SHORTEST_PERIOD = 10000, /* of a clock, in nanoseconds */
#if defined(__x86_64__) || defined(__i386__)
	PSAMPLE_MOST_PRECISION = 3
#else
	PSAMPLE_MOST_PRECISION = 0 /* these PMUs take any, and ignore it */
#endif
};

uint32_t psample_perf_event_paranoid(void)
{
	long level =
		psample_read_number("/proc/sys/kernel/perf_event_paranoid", 2);

	return level < 0 ? 0 : (uint32_t)level;
}

int psample_perf_event_open(const struct psample_perf *perf,
			    const struct psample_perf_event_attr *wanted,
			    int tid, int cpu)
{
	struct psample_perf_event_attr attr = *wanted;
	long flags = perf->open_flags, target = tid;
	int fd;

#ifndef PSAMPLE_IN_HEADER
	if (tid < 0 && perf->cgroup) {
		target = perf->cgroup;
		flags |= PSAMPLE_PERF_FLAG_PID_CGROUP;
	}
#endif
	attr.size = sizeof(attr);
	fd = (int)psample_syscall(SYS_perf_event_open, &attr, target, (long)cpu,
				  -1L, flags);
	/* New kernels want this said too, and those before 3.7 refuse it. */
	if (fd < 0 && errno == EACCES && attr.exclude_kernel &&
	    !attr.exclude_callchain_kernel) {
		attr.exclude_callchain_kernel = 1;
		return psample_perf_event_open(perf, &attr, tid, cpu);
	}
	if (fd >= 0 && !perf->open_flags)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

void psample_idle_attr(const struct psample_perf *perf,
		       struct psample_perf_event_attr *attr)
{
	*attr = perf->attr;
	attr->mmap = attr->mmap2 = attr->build_id = attr->comm = attr->task = 0;
	attr->context_switch = attr->inherit = attr->inherit_thread = 0;
}

void psample_event_attr(const struct psample_perf *perf, unsigned index,
			struct psample_perf_event_attr *attr)
{
	const struct psample_event *event = &perf->setup->events[index];

	*attr = perf->attr;
	if (index && index != PSAMPLE_TRACKING && !psample_is_dormant(event)) {
		psample_idle_attr(perf, attr);
		attr->inherit = perf->attr.inherit;
		attr->inherit_thread = perf->attr.inherit_thread;
	}
	attr->enable_on_exec = perf->setup->on_exec &&
			       !psample_is_dormant(event);
	if (index == PSAMPLE_TRACKING) {
#ifndef PSAMPLE_CORE
		/* A wait can end on a CPU that is not sampled. */
		if (!perf->setup->cpus)
			attr->context_switch = 0;
#endif
		return;
	}
	attr->type = event->type;
	attr->config = event->config;
	attr->exclude_user = event->exclude_user != 0;
	attr->exclude_kernel = attr->exclude_hv = event->exclude_kernel != 0;
	attr->precise_ip = event->precise_ip & 3u;
	attr->sample_period = event->period;
	if (event->period || !event->frequency)
		return;
	attr->sample_period = event->frequency;
	attr->freq = 1;
	/* With a fixed period, software events would sample always. */
	attr->sample_type |= PSAMPLE_PERF_SAMPLE_PERIOD;
}

/* Opens it on ourselves. Returns 0 or -errno. */
static int psample_try(const struct psample_perf *perf,
		       const struct psample_perf_event_attr *attr)
{
	int fd = psample_perf_event_open(perf, attr, 0, -1);

	return fd < 0 ? fd : close(fd);
}

#ifndef PSAMPLE_CORE
int psample_perf_adopt(struct psample_perf *perf,
		       const struct psample_perf_event_attr *attr)
{
	if (psample_try(perf, attr))
		return 0;
	perf->attr = *attr;
	return 1;
}
#endif

/* Vendors port features back, so each is tried by itself. */
static void psample_probe_features(struct psample_perf *perf)
{
	struct psample_perf_event_attr *attr = &perf->attr;

	perf->open_flags = PSAMPLE_PERF_FLAG_FD_CLOEXEC; /* Linux 3.14 */
	if (psample_try(perf, attr))
		perf->open_flags = 0;
	attr->inherit_thread = perf->setup->scope == PSAMPLE_SELF; /* 5.13 */
	if (psample_try(perf, attr))
		attr->inherit_thread = 0;
	if (perf->setup->count_only)
		return;
	attr->task = 1;
	attr->use_clockid = 1; /* 4.1 */
	attr->clockid = PSAMPLE_MONOTONIC;
	if (psample_try(perf, attr))
		attr->clockid = attr->use_clockid = 0;
	attr->read_format |= PSAMPLE_PERF_FORMAT_LOST; /* 6.0 */
	if (psample_try(perf, attr))
		attr->read_format ^= PSAMPLE_PERF_FORMAT_LOST;
	if (!PSAMPLE_WITH_PROFILE)
		return;
	attr->mmap = attr->comm = 1;
	attr->mmap2 = 1; /* 3.16 */
	if (psample_try(perf, attr))
		attr->mmap2 = 0;
#ifndef PSAMPLE_CORE
	attr->build_id = 1; /* 5.12; the core tells files by their inodes */
	if (psample_try(perf, attr))
		attr->build_id = 0;
#endif
}

static void psample_limit_rate(struct psample_log *log,
			       struct psample_event *event)
{
	const char *limit = "kernel.perf_event_max_sample_rate";
	uint32_t most = (uint32_t)psample_read_number(
		"/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	uint32_t second = PSAMPLE_SECOND, shortest = psample_timer_resolution();

	if (psample_is_clock(event)) {
		if (shortest > PSAMPLE_SHORTEST_PERIOD)
			psample_say(log, PSAMPLE_WARNING,
				    PSAMPLE_DIAG_TICK_BOUND, "",
				    second / shortest, 0);
		else
			shortest = PSAMPLE_SHORTEST_PERIOD;
		if (second / shortest <= most) {
			most = second / shortest;
			limit = "the timer";
		}
		if (event->period && event->period < second / most)
			event->frequency = second / (uint32_t)event->period;
	}
	if (event->frequency > most)
		psample_say(log, PSAMPLE_DEGRADED, PSAMPLE_DIAG_RATE_LOWERED,
			    limit, event->frequency, most);
	event->frequency = PSAMPLE_MIN(event->frequency, most);
	if (event->frequency && psample_is_clock(event))
		event->period = second / event->frequency;
}

#ifndef PSAMPLE_CORE
void psample_use_clock(struct psample_event *event, struct psample_log *log)
{
	psample_format(event->name, sizeof(event->name), "cpu-clock%s",
		       event->exclude_user   ? ":k" :
		       event->exclude_kernel ? ":u" :
					       "");
	event->type = PSAMPLE_PERF_TYPE_SOFTWARE;
	event->config = event->period = event->precise_ip = 0;
	if (!event->frequency)
		event->frequency = PSAMPLE_DEFAULT_HZ;
	psample_limit_rate(log, event);
}

/* Without a PMU, time is the next best thing, unless it is sampled anyway. */
static int psample_may_use_clock(const struct psample_setup *setup,
				 const struct psample_event *event)
{
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		if (psample_is_clock(&setup->events[i]))
			return 0;
	return !setup->count_only && psample_needs_pmu(event);
}
#endif

static void psample_probe_event(struct psample_perf *perf, unsigned index)
{
	struct psample_setup *setup = perf->setup;
	struct psample_event *event = &setup->events[index];
	struct psample_perf_event_attr attr;
	unsigned precision = event->precise_ip;
	int error;

	if (!setup->count_only)
		psample_limit_rate(&setup->log, event);
	if (precision > PSAMPLE_MOST_PRECISION)
		event->precise_ip = PSAMPLE_MOST_PRECISION;
	psample_event_attr(perf, index, &attr);
	while ((error = psample_try(perf, &attr)) && event->precise_ip)
		attr.precise_ip = --event->precise_ip & 3u;
	if (!error && event->precise_ip < precision)
		psample_say(&setup->log, PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_LESS_PRECISE, event->name,
			    event->precise_ip, 0);
#ifndef PSAMPLE_CORE
	if (error && psample_may_use_clock(setup, event)) {
		psample_say(&setup->log, PSAMPLE_DEGRADED, PSAMPLE_DIAG_NO_PMU,
			    event->name, (uint32_t)-error, 0);
		psample_use_clock(event, &setup->log);
		return;
	}
#endif
	if (error)
		psample_say(&setup->log, error == -EACCES ? error : -EOPNOTSUPP,
			    PSAMPLE_DIAG_EVENT_REFUSED, event->name,
			    (uint32_t)-error, 0);
}

int psample_perf_probe(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	int error = psample_try(perf, &attr), kernel_error;
	unsigned i;

	if (error == -EACCES || error == -EPERM)
		return psample_say(&setup->log, error, PSAMPLE_DIAG_FORBIDDEN,
				   "", psample_perf_event_paranoid(), 0);
	if (error)
		return psample_say(&setup->log, error,
				   error == -EMFILE ?
					   PSAMPLE_DIAG_NO_FILES :
					   PSAMPLE_DIAG_NO_PERF_EVENTS,
				   "", (uint32_t)-error, 0);
	attr.exclude_kernel = attr.exclude_hv = 0;
	kernel_error = psample_try(perf, &attr);
	psample_probe_features(perf);
	for (i = 0; i < setup->nr_events && !setup->log.error; i++) {
		struct psample_event *event = &setup->events[i];

		if (kernel_error && !event->exclude_kernel)
			psample_say(&setup->log,
				    event->exclude_user ? kernel_error :
							  PSAMPLE_DEGRADED,
				    PSAMPLE_DIAG_NO_KERNEL, "",
				    psample_perf_event_paranoid(), 0);
		event->exclude_kernel |= kernel_error != 0;
		psample_probe_event(perf, i);
	}
	return setup->log.error;
}
