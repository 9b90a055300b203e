/*
 * Preloaded, it makes perf_event_open() act as another machine's would.
 *
 *   KERNEL=312   refuses what Linux 3.12 would; 0 has no perf events, and -1
 *                forbids them
 *   PMU=none     has no hardware events; the others are played by cpu-clock:
 *   PMU=plain    has no precise sampling
 *   PMU=silent   counts, and never interrupts
 *   PMU=little   is missing on CPU 1
 *   PMU=shared   counts for half of the time
 *   CLOCK=coarse times events by a 32 kHz timer
 *   CLOCK=stuck  stops their time, as a CPU that goes offline does
 *   DRAIN=slow   takes the CPU away for a second, once events are disabled
 *   RING=19      fails to map a ring, with that errno
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static char is_event[1024], is_hardware[1024];
static int is_losing_cpu;

static const char *setting(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value ? value : otherwise;
}

static int pmu_is(const char *kind)
{
	return !strcmp(setting("PMU", ""), kind);
}

static int clock_is(const char *kind)
{
	return !strcmp(setting("CLOCK", ""), kind);
}

static int refusal(const struct perf_event_attr *attr, long flags)
{
	int version = atoi(setting("KERNEL", "9999"));

	if (version <= 0)
		return version ? EACCES : ENOSYS;
	if ((version < 307 && attr->sample_regs_user) ||
	    (version < 401 && attr->clockid))
		return E2BIG;
	if ((version < 307 && (attr->exclude_callchain_user ||
			       attr->exclude_callchain_kernel)) ||
	    (version < 312 && attr->type == PERF_TYPE_SOFTWARE &&
	     attr->config == PERF_COUNT_SW_DUMMY) ||
	    (version < 314 && flags & PERF_FLAG_FD_CLOEXEC) ||
	    (version < 316 && (attr->mmap2 || attr->comm_exec)) ||
	    (version < 401 && attr->use_clockid) ||
	    (version < 403 && attr->context_switch) ||
	    (version < 512 && attr->build_id) ||
	    (version < 513 && attr->inherit_thread) ||
	    (version < 600 && attr->read_format & 16))
		return EINVAL;
	return 0;
}

static int play_pmu(struct perf_event_attr *attr, long cpu)
{
	if (pmu_is("none") || (pmu_is("little") && (int)cpu == 1))
		return ENOENT;
	if (attr->precise_ip)
		return EOPNOTSUPP;
	attr->type = PERF_TYPE_SOFTWARE;
	attr->config = PERF_COUNT_SW_CPU_CLOCK;
	if (pmu_is("silent") && attr->sample_period) {
		attr->freq = 0;
		attr->sample_period = 1ull << 50;
	}
	return 0;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) =
		(long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	struct perf_event_attr attr = { 0 };
	long args[6], fd;
	int hardware, error;
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_perf_event_open) {
		long result = real(number, args[0], args[1], args[2], args[3],
				   args[4], args[5]);

		if (number == SYS_clock_gettime && is_losing_cpu)
			is_losing_cpu = (int)sleep(1);
		return result;
	}
	memcpy(&attr, (void *)args[0],
	       ((struct perf_event_attr *)args[0])->size);
	hardware = getenv("PMU") && attr.type == PERF_TYPE_HARDWARE;
	error = refusal(&attr, args[4]);
	if (!error && hardware)
		error = play_pmu(&attr, args[2]);
	if (error)
		return errno = error, -1;
	fd = real(number, &attr, args[1], args[2], args[3], args[4]);
	if (fd >= 0 && fd < (long)sizeof(is_hardware)) {
		is_event[fd] = attr.read_format && attr.sample_period &&
			       (int)args[2] >= 0;
		is_hardware[fd] = (char)hardware;
	}
	return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list list;

	va_start(list, request);
	argument = va_arg(list, void *);
	va_end(list);
	is_losing_cpu |= request == PERF_EVENT_IOC_DISABLE && getenv("DRAIN");
	return (int)syscall(SYS_ioctl, (long)fd, request, argument);
}

void *mmap64(void *start, size_t size, int protection, int flags, int fd,
	     off64_t offset)
{
	if (getenv("RING") && flags == MAP_SHARED)
		return errno = atoi(setting("RING", "")), MAP_FAILED;
	return mmap(start, size, protection, flags, fd, offset);
}

ssize_t read(int fd, void *bytes, size_t size)
{
	ssize_t got = syscall(SYS_read, (long)fd, bytes, size);
	uint64_t *words = bytes;

	if (got >= 24 && fd < (int)sizeof(is_hardware) && is_hardware[fd] &&
	    pmu_is("shared")) {
		words[0] /= 2;
		words[2] /= 2;
	}
	if (got >= 24 && fd < (int)sizeof(is_event) && is_event[fd]) {
		if (clock_is("coarse"))
			words[1] -= words[1] % 30518;
		if (clock_is("stuck"))
			words[1] = 1;
	}
	return got;
}
