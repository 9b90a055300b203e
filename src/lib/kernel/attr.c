/* Puts a source's choices into the kernel's terms. */
#include "../base/system.h"
#include "source.h"

long psample_paranoia(void)
{
	return psample_read_number("/proc/sys/kernel/perf_event_paranoid", 2);
}

/* An event that anyone may open, and that can share a ring with the others. */
void psample_plain_attr(const struct psample_source *source,
			struct psample_attr *attr)
{
	memset(attr, 0, sizeof(*attr));
	attr->type = PSAMPLE_TYPE_SOFTWARE;
	attr->flags = PSAMPLE_ATTR_DISABLED | PSAMPLE_ATTR_NO_KERNEL |
		      PSAMPLE_ATTR_ID_ALL;
	attr->sample_type = source->rings.layout.fields &
			    (PSAMPLE_FIELDS_ALWAYS | PSAMPLE_FIELD_ID);
	if (source->features & PSAMPLE_HAS_CLOCK) {
		attr->flags |= PSAMPLE_ATTR_CLOCK;
		attr->clock = PSAMPLE_MONOTONIC;
	}
}

static void psample_attr_sample(const struct psample_source *source,
				struct psample_attr *attr)
{
	attr->sample_type = source->rings.layout.fields;
	if (source->features & PSAMPLE_HAS_LOST)
		attr->read_format |= PSAMPLE_READ_LOST;
	if (!(source->features & PSAMPLE_HAS_SNAPSHOT))
		return;
	attr->sample_type |= PSAMPLE_FIELD_SNAPSHOT;
	attr->user_regs = source->rings.layout.regs;
	attr->user_stack = source->stack_bytes;
	if (source->stacks == PSAMPLE_STACKS_UNWIND)
		attr->flags |= PSAMPLE_ATTR_NO_USER_CHAIN;
}

/* The main event also reports on tasks and their mappings. */
static void psample_attr_main(const struct psample_source *source,
			      struct psample_attr *attr)
{
	attr->type = source->event.type;
	attr->config = source->event.config;
	attr->flags |= source->event.precise * PSAMPLE_ATTR_PRECISE;
	if (source->count_only)
		return;
	attr->period = source->period ? source->period : source->frequency;
	if (!source->period)
		attr->flags |= PSAMPLE_ATTR_FREQUENCY;
	attr->flags |= PSAMPLE_ATTR_MMAP | PSAMPLE_ATTR_COMM |
		       PSAMPLE_ATTR_TASK;
	if (source->features & PSAMPLE_HAS_MMAP2)
		attr->flags |= PSAMPLE_ATTR_MMAP2;
	if (source->features & PSAMPLE_HAS_BUILD_ID)
		attr->flags |= PSAMPLE_ATTR_BUILD_ID;
	if (source->features & PSAMPLE_HAS_SWITCHES)
		attr->flags |= PSAMPLE_ATTR_SWITCHES;
}

void psample_source_attr(const struct psample_source *source,
			 enum psample_duty duty, struct psample_attr *attr)
{
	psample_plain_attr(source, attr);
	attr->read_format = PSAMPLE_READ_TIMES;
	if (!source->event.no_kernel)
		attr->flags &= ~PSAMPLE_ATTR_NO_KERNEL;
	if (source->event.no_user)
		attr->flags |= PSAMPLE_ATTR_NO_USER;
	if (source->scope <= PSAMPLE_PROCESSES)
		attr->flags |= PSAMPLE_ATTR_INHERIT;
	if (source->features & PSAMPLE_HAS_ONLY_THREADS)
		attr->flags |= PSAMPLE_ATTR_ONLY_THREADS;
	if (source->on_exec && duty != PSAMPLE_DUTY_STANDBY)
		attr->flags |= PSAMPLE_ATTR_ON_EXEC;
	if (!source->count_only)
		psample_attr_sample(source, attr);

	if (duty == PSAMPLE_DUTY_MAIN) {
		psample_attr_main(source, attr);
	} else if (duty == PSAMPLE_DUTY_SWITCHES) {
		attr->config = PSAMPLE_CONTEXT_SWITCHES;
		attr->period = 1;
	} else {
		attr->period =
			PSAMPLE_SECOND / (source->frequency ?
						  source->frequency :
						  (unsigned)PSAMPLE_DEFAULT_HZ);
	}
}

int psample_perf_open(const struct psample_source *source,
		      struct psample_attr *attr, int tid, int cpu)
{
	long flags = source->features & PSAMPLE_HAS_CLOEXEC ?
			     PSAMPLE_OPEN_CLOEXEC :
			     0;
	int fd;

	attr->size = sizeof(*attr);
	fd = (int)psample_syscall(SYS_perf_event_open, attr, (long)tid,
				  (long)cpu, -1L, flags);
	/* New kernels want this said too, and those before 3.7 refuse it. */
	if (fd < 0 && errno == EACCES && attr->flags & PSAMPLE_ATTR_NO_KERNEL &&
	    !(attr->flags & PSAMPLE_ATTR_NO_KERNEL_CHAIN)) {
		attr->flags |= PSAMPLE_ATTR_NO_KERNEL_CHAIN;
		return psample_perf_open(source, attr, tid, cpu);
	}
	if (fd < 0)
		return -errno;
	if (!flags)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}
