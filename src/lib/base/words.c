/* What the library says to its embedder: the cause, and then any remedy. */
#include "log.h"
#ifndef PSAMPLE_CORE
#include "../unwind/outcome.h"
#endif

const char *psample_words(const struct psample_diagnostic *diagnostic)
{
	switch (diagnostic->code) {
#ifndef PSAMPLE_NO_MESSAGES
	case PSAMPLE_DIAG_NO_MEMORY:
		return "too little memory to start; raise .memory";
	case PSAMPLE_DIAG_LEFT_OUT:
		return "that needs the whole psample.h, built without $s";
	case PSAMPLE_DIAG_BAD_CONFIG:
		return "give $s";
	case PSAMPLE_DIAG_UNKNOWN_EVENT:
		return "there is no event '$s'; 'psample list' names them";
	case PSAMPLE_DIAG_BAD_TERM:
		return "'$s' has a bad modifier or term; use :u, :k, :p, /period=N/ or /freq=N/";
	case PSAMPLE_DIAG_EXTRA_EVENT:
		return "'$s' is one event too many; give each once, and at most $a";
	case PSAMPLE_DIAG_NO_TRACEFS:
		return "'$s' is no built-in event, and tracepoints cannot be read; as root, mount -t tracefs none /sys/kernel/tracing";
	case PSAMPLE_DIAG_NO_PERF_EVENTS:
		return "this kernel has no perf events (error $a); build it with CONFIG_PERF_EVENTS=y";
	case PSAMPLE_DIAG_FORBIDDEN:
		return "perf events are forbidden, by a seccomp filter or by kernel.perf_event_paranoid (now $a), which must be 2 or less";
	case PSAMPLE_DIAG_NO_KERNEL:
		return "kernel time is left out: kernel.perf_event_paranoid is $a; set it to 1 or run as root";
	case PSAMPLE_DIAG_EVENT_REFUSED:
		return "$s is not available here (error $a); 'psample list' shows what is";
	case PSAMPLE_DIAG_LESS_PRECISE:
		return "$s is sampled with precision $a, the most that this PMU has";
	case PSAMPLE_DIAG_TICK_BOUND:
		return "samples are bound to the kernel's $a Hz tick, so periodic work may be missed or overcounted; set CONFIG_HIGH_RES_TIMERS=y";
	case PSAMPLE_DIAG_RATE_LOWERED:
		return "the rate is lowered from $a to $b Hz, the most that $s allows";
	case PSAMPLE_DIAG_BAD_CPUS:
		return "'$s' is not a list of CPUs here; choose .cpus from 0-$a";
	case PSAMPLE_DIAG_CPU_OFFLINE:
		return "CPU $a is offline for now";
	case PSAMPLE_DIAG_CPU_LACKS_EVENT:
		return "CPU $a is left out: it has no PMU for $s; cpu-clock covers every CPU";
	case PSAMPLE_DIAG_RINGS_TOO_LARGE:
		return "the rings alone need $a KiB; raise .memory";
	case PSAMPLE_DIAG_LOCKED_MEMORY:
		return "locked memory is short, so rings of $a KiB $s; raise RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb";
	case PSAMPLE_DIAG_CALL_FAILED:
		return "$s failed (error $a); 'psample doctor' says what this kernel lacks";
	case PSAMPLE_DIAG_NO_FILES:
		return "too many open files, at one for each event, thread and CPU; raise RLIMIT_NOFILE";
	case PSAMPLE_DIAG_NO_TARGET:
		return "there is no running $s $a";
	case PSAMPLE_DIAG_TARGET_FORBIDDEN:
		return "no permission to watch $s $a; run as its owner, or as root";
	case PSAMPLE_DIAG_CPUS_FORBIDDEN:
		return "no permission to watch whole CPUs: kernel.perf_event_paranoid is $a; set it to 0, or run as root";
	case PSAMPLE_DIAG_ATTACH_RACE:
		return "threads start so fast that some may be counted twice; open the handle before they do";
	case PSAMPLE_DIAG_NO_PROC:
		return "without /proc, threads and code from before the run stay unknown; mount -t proc proc /proc";
	case PSAMPLE_DIAG_TASKS_FULL:
		return "some tasks or mappings found no memory, so their samples are [other] or [unknown]; raise .memory";
	case PSAMPLE_DIAG_PROFILE_FULL:
		return "the profile is full, so some samples go to [other]; raise .memory";
	case PSAMPLE_DIAG_NAMES_FULL:
		return "no memory is left, so some names are missing; raise .memory";
	case PSAMPLE_DIAG_LOST:
		return "$a records, of samples or of mappings, were lost to a full ring; poll more often, or set .ring_pages to $b";
	case PSAMPLE_DIAG_THROTTLED:
		return "the kernel throttled sampling $a times; sample less often, or raise kernel.perf_event_max_sample_rate";
#ifndef PSAMPLE_CORE
	case PSAMPLE_DIAG_NO_PMU:
		return "no PMU here can sample $s, so cpu-clock is used instead, and the profile shows time";
	case PSAMPLE_DIAG_RINGS_RAISED:
		return "the rings are raised to $a pages, to hold a sample";
	case PSAMPLE_DIAG_UNSAMPLED:
		return "$a% of the $b samples due for $s are missing, by the kernel's own count";
	case PSAMPLE_DIAG_TOO_BRIEF:
		return "no samples: the target ran for $a us$s";
	case PSAMPLE_DIAG_TOO_FEW_EVENTS:
		return "no samples: $s happened $a times";
	case PSAMPLE_DIAG_SHORT_TASKS:
		return "$a% of the $b samples due for $s are missing: many tasks ran for less than a sampling period; sample more often, or set .all_cpus";
	case PSAMPLE_DIAG_SETUID:
		return "$a% of the $b samples due for $s are missing: a setuid program ran, which only .all_cpus can sample";
	case PSAMPLE_DIAG_PMU_SILENT:
		return "the PMU never interrupts for $s on CPU $a, so cpu-clock is used from here on; check its node in the device tree";
	case PSAMPLE_DIAG_NO_STACK_COPIES:
		return "this kernel cannot copy registers and stacks, so only its own frame-pointer walk is used";
	case PSAMPLE_DIAG_STACKS_SHORT:
		return diagnostic->a == PSAMPLE_STACK_COPY_TOO_SMALL ?
			       "$b% of stacks stop short: the stack is larger than its copy; raise .stack_bytes" :
			       "$b% of stacks stop short; 'psample report' says why, given a capture";
	case PSAMPLE_DIAG_KERNEL_HIDDEN:
		return "kernel addresses are hidden, so all of them are one [kernel]; that takes root, and kernel.kptr_restrict at 0 or 1";
	case PSAMPLE_DIAG_NO_KALLSYMS:
		return "without /proc/kallsyms the kernel's functions have no names; set CONFIG_KALLSYMS=y";
	case PSAMPLE_DIAG_JIT_MAP_IGNORED:
		return "/tmp/perf-$a.map is ignored; it must be a plain file of that process's user, up to 256 MiB";
	case PSAMPLE_DIAG_WAITS_NEED_CLOCK:
		return "off-CPU time cannot be added to $s; put cpu-clock first";
	case PSAMPLE_DIAG_NO_SWITCHES:
		return ".off_cpu needs the switch records of Linux 4.3";
	case PSAMPLE_DIAG_NO_WAIT_STACKS:
		return "without kernel samples, each thread's waiting time is measured, but not where it waited";
	case PSAMPLE_DIAG_NO_PREEMPTION:
		return "before Linux 4.17, waiting for a CPU is counted as blocked";
	case PSAMPLE_DIAG_NO_WAKERS:
		return "wake-ups are not traced; that takes root, tracefs, and no container";
	case PSAMPLE_DIAG_SPANS_DROPPED:
		return "spans were dropped; poll more often, and nest at most 8";
	case PSAMPLE_DIAG_WINDOW_SHORT:
		return "the flight recording is shorter than was asked for; raise .memory";
	case PSAMPLE_DIAG_WRITE_FAILED:
		return "the capture cannot be written (error $a), so it ends here";
	case PSAMPLE_DIAG_CAPTURE_FULL:
		return "no memory is left, so the capture ends here; raise .memory";
	case PSAMPLE_DIAG_THINNED:
		return "walks fell behind, so $a samples took the stack of one just before; poll more often, or lower .frequency";
	case PSAMPLE_DIAG_LINE_SLOW:
		return "to keep up with 115200 baud, $a samples took the stack of one just before";
	case PSAMPLE_DIAG_OVERWEIGHT:
		return "the samples of $s weigh $a% of what happened, so shares are off; give it a fixed period";
	case PSAMPLE_DIAG_CPU_UNPLUGGED:
		return "CPU $a went offline; it is picked up within seconds of its return";
#endif
#endif
	default:
		return "PSAMPLE_NO_MESSAGES hides the reason";
	}
}
