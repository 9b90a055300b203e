#include "advice.h"

#include "cli.h"
#include "lib/base/format.h"
#include "outcomes.h"

/* The command's own codes start far above the library's. */
#define OWN(code) ((code)-PSAMPLE_DIAG_COMMAND)

static const char *const names[] = {
	[PSAMPLE_DIAG_NO_MEMORY] = "no-memory",
	[PSAMPLE_DIAG_UNKNOWN_EVENT] = "unknown-event",
	[PSAMPLE_DIAG_BAD_TERM] = "bad-term",
	[PSAMPLE_DIAG_EXTRA_EVENT] = "extra-event",
	[PSAMPLE_DIAG_NO_TRACEFS] = "no-tracefs",
	[PSAMPLE_DIAG_NO_PERF_EVENTS] = "no-perf-events",
	[PSAMPLE_DIAG_FORBIDDEN] = "forbidden",
	[PSAMPLE_DIAG_NO_KERNEL] = "no-kernel",
	[PSAMPLE_DIAG_EVENT_REFUSED] = "event-refused",
	[PSAMPLE_DIAG_NO_PMU] = "no-pmu",
	[PSAMPLE_DIAG_LESS_PRECISE] = "less-precise",
	[PSAMPLE_DIAG_TICK_BOUND] = "tick-bound",
	[PSAMPLE_DIAG_RATE_LOWERED] = "rate-lowered",
	[PSAMPLE_DIAG_BAD_CPUS] = "bad-cpus",
	[PSAMPLE_DIAG_CPU_OFFLINE] = "cpu-offline",
	[PSAMPLE_DIAG_CPU_LACKS_EVENT] = "cpu-lacks-event",
	[PSAMPLE_DIAG_RINGS_RAISED] = "rings-raised",
	[PSAMPLE_DIAG_RINGS_TOO_LARGE] = "rings-too-large",
	[PSAMPLE_DIAG_LOCKED_MEMORY] = "locked-memory",
	[PSAMPLE_DIAG_CALL_FAILED] = "call-failed",
	[PSAMPLE_DIAG_NO_FILES] = "no-files",
	[PSAMPLE_DIAG_NO_TARGET] = "no-target",
	[PSAMPLE_DIAG_TARGET_FORBIDDEN] = "target-forbidden",
	[PSAMPLE_DIAG_CPUS_FORBIDDEN] = "cpus-forbidden",
	[PSAMPLE_DIAG_NO_PROC] = "no-proc",
	[PSAMPLE_DIAG_TASKS_FULL] = "tasks-full",
	[PSAMPLE_DIAG_PROFILE_FULL] = "profile-full",
	[PSAMPLE_DIAG_NAMES_FULL] = "names-full",
	[PSAMPLE_DIAG_LOST] = "lost",
	[PSAMPLE_DIAG_THROTTLED] = "throttled",
	[PSAMPLE_DIAG_UNSAMPLED] = "unsampled",
	[PSAMPLE_DIAG_TOO_BRIEF] = "too-brief",
	[PSAMPLE_DIAG_TOO_FEW_EVENTS] = "too-few-events",
	[PSAMPLE_DIAG_SHORT_TASKS] = "short-tasks",
	[PSAMPLE_DIAG_SETUID] = "setuid",
	[PSAMPLE_DIAG_NO_STACK_COPIES] = "no-stack-copies",
	[PSAMPLE_DIAG_STACKS_SHORT] = "stacks-short",
	[PSAMPLE_DIAG_KERNEL_HIDDEN] = "kernel-hidden",
	[PSAMPLE_DIAG_NO_KALLSYMS] = "no-kallsyms",
	[PSAMPLE_DIAG_JIT_MAP_IGNORED] = "jit-map-ignored",
	[PSAMPLE_DIAG_WAITS_NEED_CLOCK] = "waits-need-clock",
	[PSAMPLE_DIAG_NO_SWITCHES] = "no-switches",
	[PSAMPLE_DIAG_NO_WAIT_STACKS] = "no-wait-stacks",
	[PSAMPLE_DIAG_NO_PREEMPTION] = "no-preemption",
	[PSAMPLE_DIAG_WINDOW_SHORT] = "window-short",
	[PSAMPLE_DIAG_WRITE_FAILED] = "write-failed",
	[PSAMPLE_DIAG_CAPTURE_FULL] = "capture-full",
	[PSAMPLE_DIAG_THINNED] = "walks-thinned",
	[PSAMPLE_DIAG_LINE_SLOW] = "line-thinned",
	[PSAMPLE_DIAG_OVERWEIGHT] = "overweight",
	[PSAMPLE_DIAG_CPU_UNPLUGGED] = "cpu-unplugged",
	[PSAMPLE_DIAG_LEFT_OUT] = "left-out",
	[PSAMPLE_DIAG_BAD_CONFIG] = "bad-config",
	[PSAMPLE_DIAG_ATTACH_RACE] = "attach-race",
	[PSAMPLE_DIAG_PMU_SILENT] = "pmu-silent",
	[PSAMPLE_DIAG_NO_WAKERS] = "no-wakers",
	[PSAMPLE_DIAG_SPANS_DROPPED] = "spans-dropped",
};

static const char *const own_names[] = {
	[OWN(DIAG_PTRACE_BLIND)] = "ptrace-blind",
	[OWN(DIAG_PTRACE_FORBIDDEN)] = "ptrace-forbidden",
	[OWN(DIAG_PTRACE_NEEDS_PROC)] = "ptrace-needs-proc",
	[OWN(DIAG_ALREADY_TRACED)] = "already-traced",
	[OWN(DIAG_TRACE_FORBIDDEN)] = "trace-forbidden",
	[OWN(DIAG_TRACE_REFUSED)] = "trace-refused",
	[OWN(DIAG_BETWEEN_LOOKS)] = "between-looks",
	[OWN(DIAG_STOPS_LATE)] = "stops-late",
	[OWN(DIAG_CGROUP_REFUSED)] = "cgroup-refused",
	[OWN(DIAG_CALLS_INTERRUPTED)] = "calls-interrupted",
};

/* In the text, $s, $a and $b stand for the diagnostic's arguments. */
static const char *const causes[] = {
	[PSAMPLE_DIAG_NO_MEMORY] = "too little memory to start",
	[PSAMPLE_DIAG_UNKNOWN_EVENT] = "there is no event '$s'",
	[PSAMPLE_DIAG_BAD_TERM] = "'$s' has an unknown modifier or a bad term",
	[PSAMPLE_DIAG_EXTRA_EVENT] = "'$s' is one event too many",
	[PSAMPLE_DIAG_NO_TRACEFS] =
		"'$s' is no built-in event, and tracepoints cannot be read",
	[PSAMPLE_DIAG_NO_PERF_EVENTS] =
		"this kernel has no perf events (error $a)",
	[PSAMPLE_DIAG_FORBIDDEN] =
		"perf events are forbidden (kernel.perf_event_paranoid is $a)",
	[PSAMPLE_DIAG_NO_KERNEL] =
		"kernel time is left out: kernel.perf_event_paranoid is $a",
	[PSAMPLE_DIAG_EVENT_REFUSED] = "$s is not available here (error $a)",
	[PSAMPLE_DIAG_NO_PMU] =
		"no PMU here can sample $s, so cpu-clock is used instead: the profile shows time, not that event",
	[PSAMPLE_DIAG_LESS_PRECISE] =
		"$s is sampled with precision $a, the most that this PMU has",
	[PSAMPLE_DIAG_TICK_BOUND] =
		"samples are bound to the kernel's $a Hz tick, so periodic work may be missed or overcounted",
	[PSAMPLE_DIAG_RATE_LOWERED] =
		"the rate is lowered from $a to $b Hz, the most that $s allows",
	[PSAMPLE_DIAG_BAD_CPUS] = "'$s' is not a list of CPUs here",
	[PSAMPLE_DIAG_CPU_OFFLINE] = "CPU $a is offline for now",
	[PSAMPLE_DIAG_CPU_LACKS_EVENT] =
		"CPU $a is left out: it has no PMU for $s",
	[PSAMPLE_DIAG_RINGS_RAISED] =
		"the rings are raised to $a pages, to hold a sample",
	[PSAMPLE_DIAG_RINGS_TOO_LARGE] = "the rings alone need $a KiB",
	[PSAMPLE_DIAG_LOCKED_MEMORY] =
		"locked memory is short, so rings of $a KiB $s",
	[PSAMPLE_DIAG_CALL_FAILED] = "$s failed (error $a)",
	[PSAMPLE_DIAG_NO_FILES] =
		"too many open files, at one for each event, thread and CPU",
	[PSAMPLE_DIAG_NO_TARGET] = "there is no running $s $a",
	[PSAMPLE_DIAG_TARGET_FORBIDDEN] = "no permission to watch $s $a",
	[PSAMPLE_DIAG_CPUS_FORBIDDEN] =
		"no permission to watch whole CPUs: kernel.perf_event_paranoid is $a",
	[PSAMPLE_DIAG_NO_PROC] =
		"without /proc, threads and code from before the run stay unknown",
	[PSAMPLE_DIAG_TASKS_FULL] =
		"some tasks or mappings found no memory, so their samples are [other] or [unknown]",
	[PSAMPLE_DIAG_PROFILE_FULL] =
		"the profile is full, so some samples go to [other]",
	[PSAMPLE_DIAG_NAMES_FULL] =
		"no memory is left, so some names are missing",
	[PSAMPLE_DIAG_LOST] =
		"$a records, of samples or of mappings, were lost: a ring filled before it was read",
	[PSAMPLE_DIAG_THROTTLED] = "the kernel throttled sampling $a times",
	[PSAMPLE_DIAG_UNSAMPLED] =
		"$a% of the $b samples due for $s are missing, by the kernel's own count",
	[PSAMPLE_DIAG_TOO_BRIEF] = "no samples: the target ran for $a us$s",
	[PSAMPLE_DIAG_TOO_FEW_EVENTS] = "no samples: $s happened $a times",
	[PSAMPLE_DIAG_SHORT_TASKS] =
		"$a% of the $b samples due for $s are missing: many tasks ran for less than a sampling period",
	[PSAMPLE_DIAG_SETUID] =
		"$a% of the $b samples due for $s are missing: a setuid program ran, and the kernel stopped sampling it",
	[PSAMPLE_DIAG_NO_STACK_COPIES] =
		"this kernel cannot copy registers and stacks, so only its own frame-pointer walk is used",
	[PSAMPLE_DIAG_STACKS_SHORT] = "$b% of stacks stop short: ",
	[PSAMPLE_DIAG_KERNEL_HIDDEN] =
		"kernel addresses are hidden, so all of them are one [kernel]",
	[PSAMPLE_DIAG_NO_KALLSYMS] =
		"without /proc/kallsyms the kernel's functions have no names",
	[PSAMPLE_DIAG_JIT_MAP_IGNORED] = "/tmp/perf-$a.map is ignored",
	[PSAMPLE_DIAG_WAITS_NEED_CLOCK] = "off-CPU time cannot be added to $s",
	[PSAMPLE_DIAG_NO_SWITCHES] =
		"off-CPU time needs the switch records of Linux 4.3",
	[PSAMPLE_DIAG_NO_WAIT_STACKS] =
		"without kernel samples, each thread's waiting time is measured, but not where it waited",
	[PSAMPLE_DIAG_NO_PREEMPTION] =
		"before Linux 4.17, waiting for a CPU is counted as blocked",
	[PSAMPLE_DIAG_WINDOW_SHORT] =
		"the flight recording is shorter than was asked for",
	[PSAMPLE_DIAG_WRITE_FAILED] =
		"the capture cannot be written (error $a), so it ends here",
	[PSAMPLE_DIAG_CAPTURE_FULL] =
		"no memory is left, so the capture ends here",
	[PSAMPLE_DIAG_THINNED] =
		"walks fell behind, so $a samples took the stack of one just before",
	[PSAMPLE_DIAG_LINE_SLOW] =
		"to keep up with 115200 baud, $a samples took the stack of one just before; a file keeps all",
	[PSAMPLE_DIAG_OVERWEIGHT] =
		"the samples of $s weigh $a% of what happened, so shares are off; give it a fixed /period=N/",
	[PSAMPLE_DIAG_CPU_UNPLUGGED] =
		"CPU $a went offline; it is picked up within seconds of its return",
	[PSAMPLE_DIAG_PMU_SILENT] =
		"the PMU never interrupts for $s on CPU $a, so cpu-clock is used from here on",
#ifdef BUILD_MINI
	[PSAMPLE_DIAG_NO_WAKERS] =
		"this build counts a woken thread's wait for a CPU as blocked, and keeps nothing for --stalls; use the board build for those",
#else
	[PSAMPLE_DIAG_LEFT_OUT] = "this psample was built with $s",
	[PSAMPLE_DIAG_BAD_CONFIG] = "give $s",
	[PSAMPLE_DIAG_ATTACH_RACE] =
		"threads start so fast that some may be counted twice",
	[PSAMPLE_DIAG_NO_WAKERS] =
		"wake-ups are not traced; that takes root, CONFIG_EVENT_TRACING, and no container",
	[PSAMPLE_DIAG_SPANS_DROPPED] = "spans were dropped",
#endif
};

static const char *const own_causes[] = {
	[OWN(DIAG_PTRACE_BLIND)] =
		"ptrace cannot see the kernel, whose time goes to its caller; each sample stops a thread briefly, and can cut a system call short",
	[OWN(DIAG_PTRACE_FORBIDDEN)] = "ptrace cannot be used here",
	[OWN(DIAG_PTRACE_NEEDS_PROC)] = "--ptrace needs /proc",
	[OWN(DIAG_ALREADY_TRACED)] = "task $a is traced by process $b already",
	[OWN(DIAG_TRACE_FORBIDDEN)] = "no permission to trace task $a",
	[OWN(DIAG_TRACE_REFUSED)] =
		"$a% of the $b samples due for $s are missing: tracing was refused",
	[OWN(DIAG_BETWEEN_LOOKS)] =
		"$a% of the $b samples due for $s are missing: threads ran between samples, or were short-lived",
	[OWN(DIAG_STOPS_LATE)] =
		"$a samples came from only $b stops, as those were late",
	[OWN(DIAG_CGROUP_REFUSED)] =
		"the kernel will not watch that cgroup, so only its own $a processes and their children are followed",
	[OWN(DIAG_CALLS_INTERRUPTED)] =
		"stops made up to $a system calls fail with EINTR",
};

/* One is given if all the facts that it needs hold, and none of the others. */
static const struct remedy {
	uint8_t code, needs;
	uint16_t unless;
	const char *text;
} remedies[] = {
	{ PSAMPLE_DIAG_NO_MEMORY, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_UNKNOWN_EVENT, .text = "'psample list' names them" },
	{ PSAMPLE_DIAG_BAD_TERM,
	  .text = "use :u, :k, :p, :pp or :ppp, and then /period=N/ or /freq=N/" },
	{ PSAMPLE_DIAG_EXTRA_EVENT, .text = "give each once, and at most $a" },
	{ PSAMPLE_DIAG_NO_TRACEFS,
	  .text = "mount -t tracefs none /sys/kernel/tracing",
	  .needs = IS_ROOT },
	{ PSAMPLE_DIAG_NO_TRACEFS, .text = "run as root", .unless = IS_ROOT },
	{ PSAMPLE_DIAG_NO_PERF_EVENTS,
	  .text = "build it with CONFIG_PERF_EVENTS=y" },
	{ PSAMPLE_DIAG_NO_PERF_EVENTS, .text = "use record --ptrace",
	  .unless = HAS_CPU_TARGET | HAS_OFF_CPU },
	{ PSAMPLE_DIAG_FORBIDDEN, .text = "run as root, set that to 2 or less",
	  .unless = IS_ROOT },
	{ PSAMPLE_DIAG_FORBIDDEN,
	  .text = "let the container call perf_event_open" },
	{ PSAMPLE_DIAG_FORBIDDEN, .text = "use record --ptrace",
	  .unless = HAS_CPU_TARGET | HAS_OFF_CPU },
	{ PSAMPLE_DIAG_NO_KERNEL, .text = "set it to 1" },
	{ PSAMPLE_DIAG_NO_KERNEL, .text = "run as root", .unless = IS_ROOT },
	{ PSAMPLE_DIAG_EVENT_REFUSED, .text = "'psample list' shows what is" },
	{ PSAMPLE_DIAG_BAD_CPUS, .text = "choose from 0-$a" },
	{ PSAMPLE_DIAG_RINGS_TOO_LARGE, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_RINGS_TOO_LARGE, .text = "lower -m",
	  .needs = HAS_PAGES },
	{ PSAMPLE_DIAG_LOCKED_MEMORY,
	  .text = "raise ulimit -l or kernel.perf_event_mlock_kb" },
	{ PSAMPLE_DIAG_CALL_FAILED,
	  .text = "'psample doctor' says what works here" },
	{ PSAMPLE_DIAG_NO_FILES, .text = "raise ulimit -n" },
	{ PSAMPLE_DIAG_NO_FILES, .text = "watch whole CPUs (-a)",
	  .needs = IS_ROOT, .unless = HAS_CPU_TARGET },
	{ PSAMPLE_DIAG_NO_TARGET, .text = "ps lists them" },
	{ PSAMPLE_DIAG_TARGET_FORBIDDEN, .text = "run as its owner, or as root",
	  .unless = IS_ROOT },
	{ PSAMPLE_DIAG_TARGET_FORBIDDEN,
	  .text = "give the container CAP_SYS_PTRACE", .needs = IS_ROOT },
	{ PSAMPLE_DIAG_CPUS_FORBIDDEN, .text = "set it to 0" },
	{ PSAMPLE_DIAG_CPUS_FORBIDDEN, .text = "run as root",
	  .unless = IS_ROOT },
	{ PSAMPLE_DIAG_CPUS_FORBIDDEN, .text = "choose a process",
	  .unless = HAS_SHORT_TASKS },
	{ PSAMPLE_DIAG_NO_PROC, .text = "mount -t proc proc /proc" },
	{ PSAMPLE_DIAG_TASKS_FULL, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_PROFILE_FULL, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_NAMES_FULL, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_NAMES_FULL, .text = "add them with report --symbol-dir",
	  .needs = IS_RECORD },
	{ PSAMPLE_DIAG_LOST, .text = "try -m $b" },
	{ PSAMPLE_DIAG_LOST, .text = "try -r 1", .needs = IS_RECORD | IS_ROOT,
	  .unless = HAS_PRIORITY },
	{ PSAMPLE_DIAG_LOST, .text = "lower -F", .needs = IS_SAMPLING,
	  .unless = HAS_PERIOD },
	{ PSAMPLE_DIAG_LOST, .text = "give a longer period",
	  .needs = HAS_PERIOD },
	{ PSAMPLE_DIAG_TOO_FEW_EVENTS,
	  .text = "give a shorter period, with -c or a term",
	  .unless = A_IS_ZERO },
	{ PSAMPLE_DIAG_STACKS_SHORT, .text = "try --call-graph dwarf,65528",
	  .needs = COPY_WAS_SMALL, .unless = HAS_LARGEST_COPY },
	{ PSAMPLE_DIAG_STACKS_SHORT, .text = "try --call-graph dwarf",
	  .needs = FP_CHAIN_BROKE },
	{ PSAMPLE_DIAG_KERNEL_HIDDEN,
	  .text = "run as root, with kernel.kptr_restrict at 0 or 1",
	  .unless = IS_ROOT },
	{ PSAMPLE_DIAG_KERNEL_HIDDEN, .text = "set kernel.kptr_restrict to 1",
	  .needs = IS_ROOT },
	{ PSAMPLE_DIAG_WAITS_NEED_CLOCK,
	  .text = "use cpu-clock as the first event" },
	{ PSAMPLE_DIAG_NO_SWITCHES,
	  .text = "leave out --off-cpu to sample running time" },
	{ PSAMPLE_DIAG_WINDOW_SHORT, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_CAPTURE_FULL, .text = "raise --memory",
	  .needs = IS_SAMPLING },
};

#ifndef BUILD_MINI
/* The mini build leaves these to the host, or never has the cause. */
static const struct remedy rarer_remedies[] = {
	{ PSAMPLE_DIAG_NO_PMU, .text = "leave out :u and :k",
	  .needs = HAS_PMU },
	{ PSAMPLE_DIAG_NO_PMU, .text = "'psample doctor' says more",
	  .unless = HAS_PMU },
	{ PSAMPLE_DIAG_TICK_BOUND, .text = "use -e cycles", .needs = HAS_PMU },
	{ PSAMPLE_DIAG_TICK_BOUND,
	  .text = "build the kernel with CONFIG_HIGH_RES_TIMERS=y" },
	{ PSAMPLE_DIAG_CPU_LACKS_EVENT, .text = "cpu-clock covers every CPU" },
	{ PSAMPLE_DIAG_THINNED, .text = "lower -F", .needs = IS_SAMPLING,
	  .unless = HAS_PERIOD },
	{ PSAMPLE_DIAG_THINNED, .text = "raise --memory",
	  .needs = IS_SAMPLING },
	{ PSAMPLE_DIAG_THROTTLED, .text = "lower -F", .needs = IS_SAMPLING,
	  .unless = HAS_PERIOD },
	{ PSAMPLE_DIAG_THROTTLED, .text = "give a longer period",
	  .needs = HAS_PERIOD },
	{ PSAMPLE_DIAG_THROTTLED,
	  .text = "raise kernel.perf_event_max_sample_rate" },
	{ PSAMPLE_DIAG_TOO_BRIEF, .text = "raise -F", .unless = HAS_PERIOD },
	{ PSAMPLE_DIAG_TOO_BRIEF, .text = "run it longer" },
	{ PSAMPLE_DIAG_TOO_BRIEF, .text = "see where it waits with --off-cpu",
	  .needs = IS_RECORD, .unless = HAS_PTRACE | HAS_OFF_CPU },
	{ PSAMPLE_DIAG_SHORT_TASKS, .text = "use --short-tasks",
	  .needs = IS_RECORD | IS_ROOT,
	  .unless = HAS_CPU_TARGET | HAS_THREAD_TARGET },
	{ PSAMPLE_DIAG_SHORT_TASKS, .text = "use --short-tasks, as root",
	  .needs = IS_RECORD,
	  .unless = IS_ROOT | HAS_CPU_TARGET | HAS_THREAD_TARGET },
	{ PSAMPLE_DIAG_SHORT_TASKS, .text = "raise -F", .unless = HAS_PERIOD },
	{ PSAMPLE_DIAG_SHORT_TASKS, .text = "give a shorter period",
	  .needs = HAS_PERIOD },
	{ PSAMPLE_DIAG_SETUID, .text = "use -a", .needs = IS_ROOT,
	  .unless = HAS_CPU_TARGET },
	{ PSAMPLE_DIAG_SETUID, .text = "use -a, as root",
	  .unless = IS_ROOT | HAS_CPU_TARGET },
	{ PSAMPLE_DIAG_NO_STACK_COPIES,
	  .text = "record --ptrace gives whole stacks",
	  .unless = HAS_CPU_TARGET | HAS_OFF_CPU },
	{ PSAMPLE_DIAG_NO_KALLSYMS, .text = "set CONFIG_KALLSYMS=y" },
	{ PSAMPLE_DIAG_NO_KALLSYMS,
	  .text = "give its vmlinux to report --symbol-dir",
	  .needs = IS_RECORD },
	{ PSAMPLE_DIAG_JIT_MAP_IGNORED,
	  .text = "it must be a plain file of that process's user, up to 256 MiB" },
	{ PSAMPLE_DIAG_ATTACH_RACE,
	  .text = "count the program from its start" },
	{ PSAMPLE_DIAG_PMU_SILENT,
	  .text = "check its node in the device tree" },
	{ DIAG_PTRACE_FORBIDDEN, .text = "let the container call it" },
	{ DIAG_PTRACE_FORBIDDEN, .text = "leave out --ptrace" },
	{ DIAG_PTRACE_NEEDS_PROC, .text = "mount -t proc proc /proc" },
	{ DIAG_ALREADY_TRACED, .text = "detach that first" },
	{ DIAG_TRACE_FORBIDDEN,
	  .text = "choose a program of your own (see kernel.yama.ptrace_scope)" },
	{ DIAG_TRACE_FORBIDDEN, .text = "run as root", .unless = IS_ROOT },
	{ DIAG_TRACE_REFUSED, .text = "run as root", .unless = IS_ROOT },
	{ DIAG_TRACE_REFUSED, .text = "detach any debugger" },
	{ DIAG_TRACE_REFUSED,
	  .text = "use a 64-bit psample for 64-bit programs" },
	{ DIAG_BETWEEN_LOOKS, .text = "try -r 1", .needs = IS_ROOT,
	  .unless = HAS_PRIORITY },
	{ DIAG_STOPS_LATE, .text = "lower -F" },
	{ DIAG_STOPS_LATE, .text = "try -r 1", .needs = IS_ROOT,
	  .unless = HAS_PRIORITY },
};
#endif

/* Appends to @text those of the @count remedies that apply. */
static void add_remedies(char text[ADVICE_SIZE], const struct remedy *remedy,
			 size_t count, unsigned code, unsigned facts)
{
	size_t length = strlen(text);
	const char *joint = "; ";

	for (; count--; remedy++) {
		if (remedy->code != code || remedy->needs & ~facts ||
		    remedy->unless & facts)
			continue;
		length += psample_format(text + length, ADVICE_SIZE - length,
					 "%s%s", joint, remedy->text);
		joint = ", or ";
	}
}

#ifndef BUILD_MINI
void add_rarer_remedies(char text[ADVICE_SIZE], unsigned code, unsigned facts)
{
	add_remedies(text, rarer_remedies, PSAMPLE_COUNT(rarer_remedies), code,
		     facts);
}
#endif

const char *diagnostic_name(unsigned code)
{
	if (OWN(code) < PSAMPLE_COUNT(own_names))
		return own_names[OWN(code)];
	return code < PSAMPLE_COUNT(names) ? names[code] : NULL;
}

static const char *cause_of(unsigned code)
{
	if (OUTSIDE_MINI(OWN(code) < PSAMPLE_COUNT(own_causes)))
		return own_causes[OWN(code)];
	return code < PSAMPLE_COUNT(causes) ? causes[code] : NULL;
}

const char *advise(const struct psample_diagnostic *diagnostic, unsigned facts)
{
	const char *cause = cause_of(diagnostic->code);
	const char *outcome = "";
	static char text[ADVICE_SIZE];

	if (!diagnostic->a)
		facts |= A_IS_ZERO;
	if (diagnostic->code == PSAMPLE_DIAG_STACKS_SHORT) {
		outcome = outcome_text((enum psample_outcome)diagnostic->a);
		if (diagnostic->a == PSAMPLE_STACK_COPY_TOO_SMALL)
			facts |= COPY_WAS_SMALL;
		if (diagnostic->a == PSAMPLE_STACK_BROKEN_CHAIN &&
		    facts & HAS_FP)
			facts |= FP_CHAIN_BROKE;
	}
	psample_format(text, sizeof(text), "%s%s",
		       cause ? cause : "something failed", outcome);
	add_remedies(text, remedies, PSAMPLE_COUNT(remedies), diagnostic->code,
		     facts);
#ifndef BUILD_MINI
	add_rarer_remedies(text, diagnostic->code, facts);
#endif
	return text;
}
