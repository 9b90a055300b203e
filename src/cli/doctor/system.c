/* Each check tries the thing itself, since versions prove nothing. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "doctor.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "lib/code/lists.h"
#include "lib/kernel/perf.h"

#define SETTING(name) psample_read_number("/proc/sys/kernel/" name, UNKNOWN)

enum {
	UNKNOWN = -99,
	CYCLES = 0,
	RING_HEAD = 1024 / 8, /* the word that counts the bytes written */
	TRIAL_MS = 200, /* of CPU time, before an event counts as silent */
	TRIAL_ROUNDS = 1000,
	MAX_TRIED_CPUS = 32,
	RING_KIB = 512,
	SMALL_RING_KIB = 128,
	LITTLE_ROOM_KIB = 256
};

/* The clock, in this thread's user space: what needs the least privilege. */
static const struct psample_perf_event_attr plain = {
	.type = PSAMPLE_PERF_TYPE_SOFTWARE,
	.config = PSAMPLE_PERF_COUNT_SW_CPU_CLOCK,
	.sample_period = 1000000,
	.exclude_kernel = 1,
	.exclude_hv = 1,
};

/* A descriptor, or a negative errno. */
static int open_event(struct psample_perf_event_attr attr, int pid, int cpu)
{
	const struct psample_perf oldest = { .open_flags = 0 };

	return psample_perf_event_open(&oldest, attr, pid, cpu);
}

static int refusal(struct psample_perf_event_attr attr, int pid, int cpu)
{
	int fd = open_event(attr, pid, cpu);

	return fd < 0 ? -fd : close(fd);
}

/* Keeps busy until a sample comes. Returns 0, -ETIME or the kernel's error. */
static int take_sample(struct psample_perf_event_attr attr, int cpu,
		       uint64_t body[5])
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint64_t deadline = psample_now(PSAMPLE_THREAD_TIME) +
			    TRIAL_MS * PSAMPLE_SECOND / 1000;
	int fd = open_event(attr, 0, cpu), error = -ETIME;
	volatile uint64_t *ring;

	if (fd < 0)
		return fd;
	ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		error = -errno;
	close(fd);
	if (ring == MAP_FAILED)
		return error;
	/* In a virtual machine the time can pass with no work done. */
	for (int round = 0;
	     !ring[RING_HEAD] && (round < TRIAL_ROUNDS ||
				  psample_now(PSAMPLE_THREAD_TIME) < deadline);
	     round++)
		for (volatile int i = 0; i < 20000; i++)
			;
	if (ring[RING_HEAD]) {
		memcpy(body, (char *)ring + page + 8, 5 * sizeof(*body));
		error = 0;
	}
	munmap((void *)ring, 2 * page);
	return error;
}

static bool check_events(struct doctor *doctor)
{
	static const char name[] = "perf events";
	long paranoid = SETTING("perf_event_paranoid");
	int error = refusal(plain, 0, -1);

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
			"allow perf_event_open in seccomp or SELinux (Docker: --cap-add PERFMON)",
			"refused: %s", strerror(error));
	return !error;
}

static void check_ptrace(struct doctor *doctor)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0);
	if (child > 0)
		waitpid(child, &status, 0);
	diagnose(
		doctor, "ptrace", status ? LIMITED : GOOD,
		"run as root; kernel.yama.ptrace_scope and seccomp must allow it",
		status ? "refused, so record --ptrace cannot stand in" :
			 "allowed, so record --ptrace works without them");
}

static void check_privilege(struct doctor *doctor)
{
	struct psample_perf_event_attr attr = plain;
	bool kernel, all = !refusal(attr, -1, PSAMPLE_MAX(sched_getcpu(), 0));

	attr.exclude_kernel = attr.exclude_hv = 0;
	kernel = !refusal(attr, 0, -1);
	diagnose(doctor, "privilege", all && kernel ? GOOD : LIMITED,
		 "run as root, or: sysctl kernel.perf_event_paranoid=0",
		 "%s, %s (perf_event_paranoid %ld)",
		 all ? "all processes" : "no -a",
		 kernel ? "kernel time" : "no kernel time",
		 SETTING("perf_event_paranoid"));
}

/* Clusters have PMUs of their own, and each CPU its own interrupt. */
static void check_pmu(struct doctor *doctor)
{
	struct psample_perf_event_attr attr = plain;
	int tried = 0, working = 0, error = 0, bad = 0;
	cpu_set_t allowed, one;
	uint64_t body[5];

	attr.type = PSAMPLE_PERF_TYPE_HARDWARE;
	attr.config = CYCLES;
	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && tried < MAX_TRIED_CPUS; cpu++) {
		int result;

		if (!CPU_ISSET((size_t)cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET((size_t)cpu, &one);
		tried++;
		result = take_sample(
			attr,
			sched_setaffinity(0, sizeof(one), &one) ? -1 : cpu,
			body);
		working += !result;
		if (result && !error) {
			error = result;
			bad = cpu;
		}
	}
	sched_setaffinity(0, sizeof(allowed), &allowed);
	attr.sample_period = 0;
	if (error == -EPERM)
		return; /* no ring, which the check of locked memory tells */
	if (!error)
		diagnose(doctor, "PMU", GOOD, NULL,
			 "cycles interrupt on %d of %d CPUs", working, tried);
	else if (working || !refusal(attr, 0, -1))
		diagnose(
			doctor, "PMU", LIMITED,
			"fix interrupts and interrupt-affinity in the device tree's pmu node",
			"no interrupt on %d of %d CPUs, first CPU %d; cpu-clock works",
			tried - working, tried, bad);
	else
		diagnose(
			doctor, "PMU", LIMITED,
			"for cycles: CONFIG_HW_PERF_EVENTS=y, a device-tree pmu node, or a VM's vPMU",
			"none; the default event, cpu-clock, does not need one");
}

static void check_timer(struct doctor *doctor)
{
	long rate = SETTING("perf_event_max_sample_rate"), timer_rate;
	struct psample_perf_event_attr attr = plain;
	long step = (long)psample_timer_resolution();
	uint64_t body[5];

	/* The kernel's shortest period is 10 us. */
	timer_rate = 1000000000 / PSAMPLE_MAX(step, 10000);
	if (take_sample(attr, -1, body) == -ETIME)
		diagnose(
			doctor, "timer", BROKEN,
			"check the kernel's clock event device, or use record --ptrace",
			"no sample came in %d ms of CPU time", TRIAL_MS);
	else
		diagnose(
			doctor, "timer", timer_rate > 2000 ? GOOD : LIMITED,
			"build with CONFIG_HIGH_RES_TIMERS=y, and boot without highres=off",
			"resolution %ld ns%s", step,
			timer_rate > 2000 ?
				"" :
				": samples keep step with the tick");
	attr.freq = 1;
	attr.sample_period = (uint64_t)timer_rate;
	if (rate > 0 && rate < timer_rate)
		attr.sample_period = (uint64_t)rate;
	while (attr.sample_period > 1 && refusal(attr, 0, -1))
		attr.sample_period /= 2;
	diagnose(doctor, "highest rate",
		 attr.sample_period < PSAMPLE_DEFAULT_HZ ? LIMITED : GOOD,
		 attr.sample_period < (uint64_t)timer_rate ?
			 "sysctl kernel.perf_event_max_sample_rate=10000" :
			 "mend the timer, or give record a lower -F",
		 "%ld Hz", (long)attr.sample_period);
}

/* One ring as large as those of all CPUs, which count against one limit. */
static void check_locked_memory(struct doctor *doctor)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), cpus = 1, size;
	int fd = open_event(plain, 0, -1);
	void *ring = MAP_FAILED;

	while ((long)cpus * 2 <= sysconf(_SC_NPROCESSORS_ONLN) &&
	       cpus < MAX_TRIED_CPUS)
		cpus *= 2;
	for (size = cpus * RING_KIB << 10; size >= page; size /= 2) {
		ring = mmap(NULL, size + page, PROT_READ | PROT_WRITE,
			    MAP_SHARED, fd, 0);
		if (ring != MAP_FAILED)
			break;
	}
	if (ring != MAP_FAILED)
		munmap(ring, size + page);
	close(fd);
	size = ring == MAP_FAILED ? 0 : size / cpus >> 10;
	diagnose(doctor, "locked memory",
		 size >= SMALL_RING_KIB ? GOOD :
		 size			? LIMITED :
					  BROKEN,
		 "raise ulimit -l, or: sysctl kernel.perf_event_mlock_kb=2048",
		 "room for a ring of %zu KiB on each CPU", size);
}

static void check_stack_copies(struct doctor *doctor)
{
	struct psample_perf_event_attr attr = plain;
	uint64_t body[5]; /* ABI, register, size, stack, bytes copied */
	bool works;
	int error;

	attr.sample_type = PSAMPLE_PERF_SAMPLE_REGS_USER |
			   PSAMPLE_PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = 1;
	attr.sample_stack_user = 8;
	error = take_sample(attr, -1, body);
	/* Other checks say why no sample can come. */
	if (error == -ETIME || error == -EPERM)
		return;
	works = !error && body[0] && body[4];
	diagnose(
		doctor, "stack copies", works ? GOOD : LIMITED,
		"use record --ptrace -g, or Linux 3.15 (RISC-V 5.4, MIPS 5.12) or later",
		works ? "registers and stack arrive, so -g can walk them" :
			"none, so -g cannot walk user stacks");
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
	struct statvfs system;

	if (access(folder, W_OK) || statvfs(folder, &system))
		return -errno;
	/* An initramfs has no size. */
	if (!system.f_blocks)
		return INT64_MAX;
	return (long long)((uint64_t)(geteuid() ? system.f_bavail :
						  system.f_bfree) *
				   system.f_frsize >>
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
		check_pmu(doctor);
		check_timer(doctor);
		check_locked_memory(doctor);
		check_stack_copies(doctor);
		check_kernel_names(doctor);
	} else {
		check_ptrace(doctor);
	}
	check_mounts(doctor);
	check_folder(doctor);
}
