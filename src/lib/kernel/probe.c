/* Finds out what this kernel allows by trying it, and steps down to that. */
#include <sys/utsname.h>

#include "../base/format.h"
#include "../base/machine.h"
#include "../base/system.h"
#include "source.h"

enum {
	PSAMPLE_DEFAULT_STACK_COPY = 4096 * sizeof(long),
	/* Enough to get out of the innermost functions that have no frame. */
	PSAMPLE_FP_STACK_COPY = 256,
	PSAMPLE_SHORTEST_PERIOD = 10000 /* of a clock, in nanoseconds */
};

/* Tries the main event on ourselves, or with @any_event a mere clock. */
static int psample_try(const struct psample_source *source, int any_event)
{
	struct psample_attr attr;
	int fd;

	psample_source_attr(source, PSAMPLE_DUTY_MAIN, &attr);
	if (any_event) {
		attr.type = PSAMPLE_TYPE_SOFTWARE;
		attr.config = PSAMPLE_CPU_CLOCK;
		attr.period = PSAMPLE_SECOND;
		attr.flags |= PSAMPLE_ATTR_NO_KERNEL;
		attr.flags &= ~(PSAMPLE_ATTR_FREQUENCY | PSAMPLE_ATTR_NO_USER |
				3 * PSAMPLE_ATTR_PRECISE);
	}
	fd = psample_perf_open(source, &attr, 0, -1);
	return fd < 0 ? fd : close(fd);
}

/* Vendors port features back, so each is tried by itself. */
static int psample_probe_features(struct psample_source *source)
{
	unsigned wanted = source->features, feature;
	int error;

	if (!psample_try(source, 1))
		return 0;
	source->features = 0;
	error = psample_try(source, 1);
	if (error == -EACCES || error == -EPERM)
		return psample_say(
			source->log, error,
			"perf events are forbidden: run as root, set kernel.perf_event_paranoid (now %ld) to 2 or less, let the container call perf_event_open, or use record --ptrace",
			psample_paranoia());
	if (error == -EMFILE)
		return psample_out_of_files(source);
	if (error)
		return psample_say(
			source->log, error,
			"this kernel has no perf events (error %d); build it with CONFIG_PERF_EVENTS=y, or use record --ptrace",
			-error);
	for (feature = 1; feature <= wanted; feature <<= 1) {
		source->features |= wanted & feature;
		if (wanted & feature && psample_try(source, 1))
			source->features &= ~feature;
	}
	return 0;
}

/* The registers go by the kernel's architecture, which may not be ours. */
static void psample_choose_registers(struct psample_source *source,
				     const char *machine)
{
	struct psample_layout *layout = &source->rings.layout;
	int wide = sizeof(long) == 8 || !strncmp(machine, "aarch64", 7) ||
		   !strncmp(machine, "armv8", 5);
	uint64_t left;

	switch (PSAMPLE_NATIVE) {
	case PSAMPLE_X86:
	case PSAMPLE_X86_64:
		layout->regs = wide ? 0xff01ff : 0x1ff;
		break;
	case PSAMPLE_ARM:
	case PSAMPLE_AARCH64:
		layout->regs = wide ? UINT64_C(0x1ffffffff) : 0xffff;
		break;
	case PSAMPLE_MIPS:
		layout->regs = 0xf3ffffff;
		break;
	case PSAMPLE_RISCV:
		layout->regs = 0xffffffff;
		break;
	}
	for (left = layout->regs; left; left &= left - 1)
		layout->nr_regs++;
}

static void psample_limit_rate(struct psample_source *source)
{
	const char *why = "kernel.perf_event_max_sample_rate allows no more";
	uint32_t most = (uint32_t)psample_read_number(
		"/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	uint32_t second = PSAMPLE_SECOND, shortest = psample_timer_resolution();

	if (psample_is_clock(&source->event)) {
		if (shortest > PSAMPLE_SHORTEST_PERIOD)
			psample_say(
				source->log, PSAMPLE_WARNING,
				"samples are bound to the kernel's %u Hz tick, so periodic work may be missed or overcounted; use -e cycles or CONFIG_HIGH_RES_TIMERS=y",
				second / shortest);
		else
			shortest = PSAMPLE_SHORTEST_PERIOD;
		if (second / shortest <= most) {
			most = second / shortest;
			why = "the timer is no finer";
		}
		if (source->period && source->period < second / most) {
			source->frequency = second / (uint32_t)source->period;
			source->period = 0;
		}
	}
	if (source->frequency > most) {
		psample_say(source->log, PSAMPLE_DEGRADED,
			    "the rate is lowered from %u to %u Hz: %s",
			    source->frequency, most, why);
		source->frequency = most;
	}
	if (source->frequency && psample_is_clock(&source->event))
		source->period = second / source->frequency;
}

void psample_source_use_clock(struct psample_source *source)
{
	struct psample_event *event = &source->event;

	psample_format(event->name, sizeof(event->name), "cpu-clock%s",
		       event->no_user	? ":k" :
		       event->no_kernel ? ":u" :
					  "");
	event->type = PSAMPLE_TYPE_SOFTWARE;
	event->config = PSAMPLE_CPU_CLOCK;
	event->precise = 0;
	source->period = 0;
	if (!source->frequency)
		source->frequency = PSAMPLE_DEFAULT_HZ;
	psample_limit_rate(source);
}

/* Whether the kernel's side may be watched is the same for every event. */
static void psample_probe_privilege(struct psample_source *source)
{
	struct psample_attr attr;
	int fd;

	psample_plain_attr(source, &attr);
	attr.flags &= ~PSAMPLE_ATTR_NO_KERNEL;
	fd = psample_perf_open(source, &attr, 0, -1);
	if (fd >= 0)
		close(fd);
	if (fd != -EACCES && fd != -EPERM)
		return;
	source->event.no_kernel = 1;
	psample_say(
		source->log, source->event.no_user ? fd : PSAMPLE_DEGRADED,
		"the kernel's side is left out: kernel.perf_event_paranoid is %ld; set it to 1 or run as root",
		psample_paranoia());
}

static int psample_probe_event(struct psample_source *source)
{
	struct psample_event *event = &source->event;
	unsigned precise = event->precise;
	int error;

	while ((error = psample_try(source, 0)) && event->precise)
		event->precise--;
	if (!error && event->precise < precise)
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"%s is sampled with precision %u, the most that this PMU has",
			event->name, event->precise);
	if (error && !source->count_only && psample_needs_pmu(event)) {
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"no PMU here can sample %s, so cpu-clock is used instead; 'psample doctor' says more",
			event->name);
		psample_source_use_clock(source);
		error = psample_try(source, 0);
	}
	if (!error)
		return source->log->error;
	return psample_say(
		source->log, error == -EACCES ? error : -EOPNOTSUPP,
		"%s is not available here (error %d); 'psample list' shows what is",
		event->name, -error);
}

static void psample_probe_off_cpu(struct psample_source *source,
				  const char *release)
{
	uint64_t version = psample_parse(&release, 10) << 8;

	release += *release == '.';
	version |= psample_parse(&release, 10);
	if (!psample_is_clock(&source->event))
		psample_say(source->log, -EINVAL,
			    "off-CPU time cannot be added to %s; use cpu-clock",
			    source->event.name);
	else if (!(source->features & PSAMPLE_HAS_SWITCHES))
		psample_say(
			source->log, -EOPNOTSUPP,
			"off-CPU time needs the switch records of Linux 4.3; running time can still be had, without --off-cpu");
	else if (source->event.no_kernel)
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"without the kernel's side, each thread's waiting time is measured, but not where it waited");
	/* Nothing can be tried to tell this: a flag just never comes. */
	else if (version < (4 << 8 | 17))
		psample_say(
			source->log, PSAMPLE_WARNING,
			"before Linux 4.17, waiting for a CPU is counted as blocked");
}

static void psample_choose_wishes(struct psample_source *source,
				  const struct psample_config *config)
{
	/* Small rings must still hold several samples. */
	size_t copy = PSAMPLE_MIN(source->memory->limit / 1024 * 8,
				  (size_t)PSAMPLE_DEFAULT_STACK_COPY);
	unsigned spared = 0;

	if (source->stacks == PSAMPLE_STACKS_FP)
		copy = PSAMPLE_FP_STACK_COPY;
	source->stack_bytes = (config->stack_bytes + 7) & ~7u;
	if (!source->stack_bytes)
		source->stack_bytes = (uint32_t)copy;
	if (!PSAMPLE_WITH_UNWIND || !source->stacks)
		spared |= PSAMPLE_HAS_SNAPSHOT;
	if (!source->off_cpu)
		spared |= PSAMPLE_HAS_SWITCHES;
	if (source->scope != PSAMPLE_SELF)
		spared |= PSAMPLE_HAS_ONLY_THREADS;
	source->features = PSAMPLE_HAS_ALL & ~spared;

	source->rings.layout.fields = PSAMPLE_FIELDS_ALWAYS;
	if (source->stacks)
		source->rings.layout.fields |= PSAMPLE_FIELD_CHAIN;
	if (source->scope <= PSAMPLE_PROCESSES && !source->on_exec)
		source->rings.layout.fields |= PSAMPLE_FIELD_ID;

	source->period = config->period;
	source->frequency = config->frequency;
	if (source->period || source->frequency)
		return;
	if (source->event.type == PSAMPLE_TYPE_TRACEPOINT)
		source->period = 1;
	else
		source->frequency = PSAMPLE_DEFAULT_HZ;
}

int psample_source_choose(struct psample_source *source,
			  const struct psample_config *config)
{
	struct psample_layout *layout = &source->rings.layout;
	struct utsname system;

	if (psample_event_parse(&source->event,
				config->event ? config->event : "cpu-clock",
				source->log))
		return source->log->error;
	psample_choose_wishes(source, config);
	if (PSAMPLE_WITH_PROFILE)
		uname(&system);
	if (PSAMPLE_WITH_UNWIND)
		psample_choose_registers(source, system.machine);
	if (psample_probe_features(source))
		return source->log->error;
	if (!source->event.no_kernel)
		psample_probe_privilege(source);
	if (!source->count_only)
		psample_limit_rate(source);
	if (source->log->error || psample_probe_event(source))
		return source->log->error;

	if (source->features & PSAMPLE_HAS_SNAPSHOT) {
		layout->fields |= PSAMPLE_FIELD_SNAPSHOT;
	} else if (PSAMPLE_WITH_UNWIND &&
		   source->stacks == PSAMPLE_STACKS_UNWIND) {
		source->stacks = PSAMPLE_STACKS_FP;
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"this kernel cannot copy registers and stacks, so only its own frame-pointer walk is used; record --ptrace gives whole stacks");
	}
	/* Given a period, a software event would then sample every time. */
	if (!source->period || source->off_cpu)
		layout->fields |= PSAMPLE_FIELD_PERIOD;
	if (PSAMPLE_WITH_OFF_CPU && source->off_cpu)
		psample_probe_off_cpu(source, system.release);
	return source->log->error;
}
