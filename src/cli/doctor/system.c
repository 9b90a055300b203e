/* Each check tries the thing itself, since versions prove nothing. */
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "doctor.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "lib/code/lists.h"
#include "lib/kernel/event.h"
#include "trial.h"

#define SETTING(name) psample_read_number("/proc/sys/kernel/" name, UNKNOWN)
#define OPEN(...) try_config(&(struct psample_config){ __VA_ARGS__ }, false)
#define RUN(...) try_config(&(struct psample_config){ __VA_ARGS__ }, true)
#define SAID(trial, what) ((trial)->said[PSAMPLE_DIAG_##what].code != 0)

enum {
	UNKNOWN = -99,
	MAX_TRIED_CPUS = 32,
	RING_KIB = 512,
	SMALL_RING_KIB = 128,
	LITTLE_ROOM_KIB = 256
};

static const char more_locked_memory[] =
	"raise ulimit -l, or: sysctl kernel.perf_event_mlock_kb=2048";

static bool check_events(struct doctor *doctor)
{
	static const char name[] = "perf events";
	long paranoid = SETTING("perf_event_paranoid");
	int error = -OPEN(.count_only = 1)->error;

	if (!error)
		diagnose(doctor, name, GOOD, NULL, "in this kernel");
	else if (error == ENOSYS && paranoid == UNKNOWN)
		diagnose(
			doctor, name, BROKEN,
			"build with CONFIG_PERF_EVENTS=y (OpenWrt: CONFIG_KERNEL_PERF_EVENTS=y)",
			"not in this kernel");
	else if (error == EACCES && paranoid > 2)
		diagnose(doctor, name, BROKEN,
			 "run as root, or: sysctl kernel.perf_event_paranoid=2",
			 "denied, since perf_event_paranoid is %ld", paranoid);
	else
		diagnose(
			doctor, name, BROKEN,
			error == EMFILE ?
				"raise ulimit -n" :
				"allow perf_event_open in seccomp or SELinux (Docker: --cap-add PERFMON)",
			"refused: %s", strerror(error));
	return !error;
}

static void check_ptrace(struct doctor *doctor)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(syscall(SYS_ptrace, (long)PTRACE_TRACEME, 0L, 0L, 0L) !=
		      0);
	if (child > 0)
		waitpid(child, &status, 0);
	diagnose(
		doctor, "ptrace", status ? LIMITED : GOOD,
		"run as root; kernel.yama.ptrace_scope and seccomp must allow it",
		status ? "refused, so record --ptrace does not work either" :
			 "allowed, so record --ptrace works without them");
}

static void check_privilege(struct doctor *doctor)
{
	bool all = !OPEN(.count_only = 1, .all_cpus = 1)->error;
	bool kernel = !SAID(OPEN(.count_only = 1), NO_KERNEL);

	diagnose(
		doctor, "privilege", all && kernel ? GOOD : LIMITED,
		geteuid() ?
			"run as root, or: sysctl kernel.perf_event_paranoid=0" :
			"add CAP_PERFMON, or: sysctl kernel.perf_event_paranoid=0",
		"%s, %s (perf_event_paranoid %ld)",
		all ? "all processes" : "no -a",
		kernel ? "kernel time" : "no kernel time",
		SETTING("perf_event_paranoid"));
}

/* Clusters have PMUs of their own, and each CPU its own interrupt. */
static void check_each_pmu(struct doctor *doctor)
{
	int tried = 0, working = 0, first_bad = -1;
	bool lacking = false;
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (size_t cpu = 0; cpu < MAX_TRIED_CPUS; cpu++) {
		const struct trial *trial;

		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		if (sched_setaffinity(0, sizeof(one), &one))
			continue;
		trial = RUN(.event = "cycles", .period = 1000000);
		tried++;
		working += trial->sampled;
		if (!trial->sampled && first_bad < 0) {
			first_bad = (int)cpu;
			lacking = SAID(trial, CPU_LACKS_EVENT);
		}
	}
	sched_setaffinity(0, sizeof(allowed), &allowed);
	if (working == tried)
		diagnose(doctor, "PMU", GOOD, NULL,
			 "cycles interrupt on %d of %d CPUs", working, tried);
	else
		diagnose(
			doctor, "PMU", LIMITED,
			"fix interrupts and interrupt-affinity in the device tree's pmu node",
			"%s on %d of %d CPUs, first CPU %d; cpu-clock works",
			lacking ? "none" : "no interrupt", tried - working,
			tried, first_bad);
}

/* The PMUs of Cortex-A5, A8 and A9 refuse to tell one mode from another. */
static void check_pmu(struct doctor *doctor)
{
	const struct trial *trial = OPEN(.event = "cycles", .count_only = 1);
	uint64_t error = trial->said[PSAMPLE_DIAG_EVENT_REFUSED].a;

	if (!trial->error)
		check_each_pmu(doctor);
	else if (SAID(trial, NO_KERNEL) &&
		 (error == EINVAL || error == EOPNOTSUPP || error == EPERM))
		diagnose(
			doctor, "PMU", LIMITED,
			"for cycles: run as root, and give the event without :u",
			"there is one, but it cannot leave out the kernel");
	else
		diagnose(
			doctor, "PMU", LIMITED,
			"for cycles: CONFIG_HW_PERF_EVENTS=y, a device-tree pmu node, or a VM's vPMU",
			"none; the default event, cpu-clock, does not need one");
}

/* This is a plain record, so whatever stops that fails here. */
static void check_timer(struct doctor *doctor)
{
	const struct trial *trial = RUN(0);
	bool tick_bound = SAID(trial, TICK_BOUND);

	if (trial->error)
		diagnose(doctor, "timer", BROKEN,
			 "'psample record true' names the cause and its remedy",
			 "cannot be sampled: %s", strerror(-trial->error));
	else if (!trial->sampled)
		diagnose(
			doctor, "timer", BROKEN,
			"check the kernel's clock event device, or use record --ptrace",
			"no sample came in %d ms of CPU time", TRIAL_MS);
	else
		diagnose(
			doctor, "timer", tick_bound ? LIMITED : GOOD,
			"build with CONFIG_HIGH_RES_TIMERS=y, and boot without highres=off",
			"resolution %u ns%s", psample_timer_resolution(),
			tick_bound ? ": samples are bound to the tick" : "");
	if (!trial->error && !trial->can_wait)
		diagnose(
			doctor, "psample.h", LIMITED,
			"for the library, build with CONFIG_EPOLL=y and CONFIG_TIMERFD=y",
			"no epoll or timerfd; the commands do without");
}

static void check_rate(struct doctor *doctor)
{
	unsigned rate =
		OPEN(.frequency = INT32_MAX, .ring_pages = 1)->frequency;

	diagnose(doctor, "highest rate",
		 rate < PSAMPLE_DEFAULT_HZ ? LIMITED : GOOD,
		 (long)rate == SETTING("perf_event_max_sample_rate") ?
			 "sysctl kernel.perf_event_max_sample_rate=10000" :
			 "fix the timer, or give record a lower -F",
		 "%u Hz", rate);
}

/* Returns whether there is room for rings at all. */
static bool check_locked_memory(struct doctor *doctor)
{
	const struct trial *trial =
		OPEN(.ring_pages =
			     (RING_KIB << 10) / (unsigned)psample_page_size());

	if (trial->error && !SAID(trial, LOCKED_MEMORY))
		return true;
	diagnose(doctor, "locked memory",
		 trial->ring_kib >= SMALL_RING_KIB ? GOOD :
		 trial->ring_kib		   ? LIMITED :
						     BROKEN,
		 more_locked_memory, "room for a ring of %u KiB on each CPU",
		 trial->ring_kib);
	return !trial->error;
}

static void check_stack_copies(struct doctor *doctor)
{
	const struct trial *trial = OPEN(.stacks = PSAMPLE_STACKS_UNWIND);

	if (trial->error && SAID(trial, LOCKED_MEMORY))
		diagnose(doctor, "stack copies", LIMITED, more_locked_memory,
			 "they need larger rings than can be locked");
	else if (trial->error)
		diagnose(
			doctor, "stack copies", LIMITED,
			"'psample record -g true' names the cause and its remedy",
			"-g cannot start: %s", strerror(-trial->error));
	else if (SAID(trial, NO_STACK_COPIES))
		diagnose(
			doctor, "stack copies", LIMITED,
			"use record --ptrace -g, or Linux 3.15 (RISC-V 5.4, MIPS 5.12) or later",
			"none, so -g cannot walk user stacks");
	else
		diagnose(doctor, "stack copies", GOOD, NULL,
			 "registers and stack arrive, so -g can walk them");
}

static void ignore_part(void *context, const struct psample_kernel_part *part)
{
	(void)context;
	(void)part;
}

static void check_kernel_names(struct doctor *doctor)
{
	int error = psample_kernel_parts(ignore_part, NULL);

	diagnose(
		doctor, "kernel names", error ? LIMITED : GOOD,
		error == -EPERM ?
			"run as root, with: sysctl kernel.kptr_restrict=1" :
			"build with CONFIG_KALLSYMS=y, or give report --symbol-dir with vmlinux",
		error == -EPERM ? "addresses are hidden (kptr_restrict %ld)" :
		error		? "no /proc/kallsyms" :
				  "in /proc/kallsyms",
		SETTING("kptr_restrict"));
}

static void check_mounts(struct doctor *doctor)
{
	if (access("/proc/self/maps", F_OK))
		diagnose(doctor, "/proc", LIMITED, "mount -t proc proc /proc",
			 "not mounted, so running processes cannot be read");
	if (access("/sys/kernel", F_OK))
		diagnose(doctor, "/sys", LIMITED, "mount -t sysfs sysfs /sys",
			 "not mounted, so the kernel's build ID is unknown");
}

/* In KiB, or a negative errno. */
static long long room_in(const char *folder)
{
	struct statfs system;

	if (access(folder, W_OK) || statfs(folder, &system))
		return -errno;
	/* An initramfs has no size. */
	if (!system.f_blocks)
		return INT64_MAX;
	return (long long)((uint64_t)(geteuid() ? system.f_bavail :
						  system.f_bfree) *
				   (uint64_t)system.f_frsize >>
			   10);
}

static void check_folder(struct doctor *doctor)
{
	const char *remedy =
		room_in("/tmp") >= LITTLE_ROOM_KIB ?
			"give record -o /tmp/psample.data, or --console" :
			"give record -o FILE in a folder with room, or --console";
	long long room = room_in(".");

	if (room < 0)
		diagnose(doctor, "this folder", LIMITED, remedy,
			 "cannot be written: %s", strerror((int)-room));
	else
		diagnose(doctor, "this folder",
			 room < LITTLE_ROOM_KIB ? LIMITED : GOOD, remedy,
			 room == INT64_MAX ? "can be written" :
					     "can be written; %lld KiB free",
			 room);
}

void examine_system(struct doctor *doctor)
{
	if (check_events(doctor)) {
		check_privilege(doctor);
		if (check_locked_memory(doctor)) {
			check_pmu(doctor);
			check_timer(doctor);
			check_rate(doctor);
			check_stack_copies(doctor);
		}
		check_kernel_names(doctor);
	} else {
		check_ptrace(doctor);
	}
	check_mounts(doctor);
	check_folder(doctor);
}
