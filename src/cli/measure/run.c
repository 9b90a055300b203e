/* The course of a run, which COMMAND, the target, a signal or the time ends. */
#include <signal.h>
#include <sys/resource.h>

#include "lib/kernel/proc.h"
#include "run.h"

enum {
	WATCH_MS = 250,	  /* between looks at a target, where no pidfd tells */
	NO_EPOLL_MS = 10, /* between polls, on a kernel that cannot wake us */
	PATIENCE_MS = 10000, /* for COMMAND to act on a signal */
	LAST_PATIENCE_MS = 3000,
	FOREVER = INT32_MAX
};

static volatile sig_atomic_t nr_interrupts, nr_ctrl_cs, child_changed,
	save_wanted;
static volatile sig_atomic_t to_pass_on; /* a bit for each signal */
static sigset_t while_waiting;

uint64_t now_ms(void)
{
	return psample_now(PSAMPLE_MONOTONIC) / 1000000;
}

static void note_signal(int signal, siginfo_t *info, void *context)
{
	(void)context;
	if (signal == SIGCHLD) {
		child_changed = 1;
	} else if (signal == SIGUSR2) {
		save_wanted = 1;
	} else {
		nr_interrupts++;
		/* The terminal sends its Ctrl-C to COMMAND too. */
		if (signal == SIGINT && info->si_code == SI_KERNEL)
			nr_ctrl_cs++;
		else
			to_pass_on |= 1 << signal;
	}
}

int count_ctrl_cs(void)
{
	sigset_t pending;

	sigpending(&pending);
	return nr_ctrl_cs + sigismember(&pending, SIGINT);
}

void set_signal(int signal, void (*handler)(int))
{
	const struct sigaction action = { .sa_handler = handler };

	sigaction(signal, &action, NULL);
}

/* They are only let in while waiting, so that nothing else is interrupted. */
static void take_signals(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGUSR2,
				       SIGCHLD };
	struct sigaction action = { .sa_sigaction = note_signal,
				    .sa_flags = SA_SIGINFO };
	struct sigaction before;

	set_signal(SIGPIPE, SIG_IGN);
	set_signal(SIGXFSZ, SIG_IGN);
	sigaction(SIGHUP, NULL, &before);
	for (size_t i = 0; i < PSAMPLE_COUNT(signals); i++) {
		if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN)
			continue;
		sigaddset(&action.sa_mask, signals[i]);
		sigprocmask(SIG_BLOCK, &action.sa_mask, NULL);
		sigaction(signals[i], &action, NULL);
	}
}

static void tell(void *context, int error, const char *message)
{
	(void)context;
	(void)error;
	say("%s", message);
}

/* COMMAND is forked first, so that it inherits none of what is changed here. */
void prepare_run(struct run *run, void (*prepare_child)(void))
{
	struct psample_config *config = &run->config;
	struct rlimit files;

	if (OUTSIDE_MINI(run->names))
		find_named_processes(run);
	for (int i = 0; i < NR_AWAITED; i++)
		run->awaited[i] = (struct pollfd){ -1, POLLIN, 0 };
	if (run->command)
		hold_child(&run->child, run->command, prepare_child);
	else
		run->watched = config->pids ? config->pids : config->tids;
	if (!config->pids && !config->tids && !config->all_cpus &&
	    !config->cpus) {
		run->own_target[0] = run->child.pid;
		config->pids = run->own_target;
		config->on_exec = !run->delay_ms;
	}
	if (!config->log)
		config->log = tell;
	take_signals();
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

void fail_to_open(int error)
{
	exit(error == -EINVAL || error == -ENOENT ? STATUS_USAGE :
						    STATUS_FAILURE);
}

int begin_run(struct run *run)
{
	run->began_ms = now_ms();
	return run->command ? release_child(&run->child, run->command) : 0;
}

/* A process lives on while any thread does, even if its leader is a zombie. */
bool is_alive(uint32_t id, bool process)
{
	struct psample_task_stat stat;
	struct psample_folder threads;
	unsigned count = 0;

	if (!psample_read_stat(id, id, &stat))
		return psample_task_exists(id);
	if (stat.state != 'Z')
		return true;
	if (process && !psample_folder_open(&threads, id))
		while (psample_folder_next(&threads))
			count++;
	return count > 1;
}

/* Returns whether any target is left, and watches the first of those. */
static bool watch_targets(struct run *run)
{
	int *fd = &run->awaited[AWAIT_TARGET].fd;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	while (*run->watched &&
	       !is_alive((uint32_t)*run->watched, run->config.pids))
		run->watched++;
#ifdef SYS_pidfd_open
	if (*run->watched && run->config.pids)
		*fd = (int)syscall(SYS_pidfd_open, *run->watched, 0);
#endif
	return *run->watched;
}

static uint64_t sooner(uint64_t time, uint64_t other)
{
	return time && time < other ? time : other;
}

/* In milliseconds, for what no descriptor tells of. */
static uint32_t longest_wait(const struct run *run)
{
	if (run->awaited[AWAIT_SAMPLES].fd == -ENOSYS)
		return NO_EPOLL_MS;
	return run->watched && run->awaited[AWAIT_TARGET].fd < 0 ? WATCH_MS :
								   FOREVER;
}

bool wait_in_run(struct run *run, uint64_t until_ms)
{
	static const struct timespec no_time;
	uint64_t now = now_ms(), end = run->began_ms + run->duration_ms;
	const struct pollfd *target = &run->awaited[AWAIT_TARGET];
	uint32_t ms = longest_wait(run);
	struct timespec timeout;

	if (run->over)
		return false;
	if (run->duration_ms)
		until_ms = sooner(until_ms, end);
	if (until_ms && until_ms < now + ms)
		ms = until_ms > now ? (uint32_t)(until_ms - now) : 0;
	timeout.tv_sec = ms / 1000;
	timeout.tv_nsec = (long)(ms % 1000 * 1000000);
	/* When descriptors are always ready, ppoll() lets no signal in. */
	if (ppoll(run->awaited, NR_AWAITED,
		  until_ms || ms < FOREVER ? &timeout : NULL,
		  &while_waiting) > 0 &&
	    now >= run->heeded_ms + 100) {
		ppoll(NULL, 0, &no_time, &while_waiting);
		run->heeded_ms = now;
	}
	if (child_changed && run->command) {
		child_changed = 0;
		if (child_has_ended(&run->child))
			return false;
	}
	if (run->watched && (target->fd < 0 || target->revents) &&
	    !watch_targets(run))
		return false;
	run->cut_short = run->duration_ms && now_ms() >= end;
	return !nr_interrupts && !run->cut_short;
}

void wait_out_delay(struct run *run)
{
	uint64_t end = run->began_ms + run->delay_ms;
	uint32_t duration_ms = run->duration_ms;

	run->duration_ms = 0;
	while (!run->over && now_ms() < end)
		run->over = !wait_in_run(run, end);
	if (run->over)
		say("the run ended within the %u ms of -D, so nothing was measured",
		    run->delay_ms);
	run->duration_ms = duration_ms;
	run->began_ms = now_ms();
}

bool was_interrupted(void)
{
	return nr_interrupts;
}

bool wait_to_write(int fd)
{
	struct pollfd output = { fd, POLLOUT, 0 };

	/* One Ctrl-C only ends the sampling. */
	ppoll(&output, 1, NULL, &while_waiting);
	return nr_interrupts < 2;
}

bool was_asked_to_save(void)
{
	bool wanted = save_wanted;

	save_wanted = 0;
	return wanted;
}

/* Passes signals on meanwhile. A second one shortens the wait. */
static bool child_ends_in_time(const struct child *child)
{
	const struct timespec step = { 0, 100000000 };
	uint64_t until = now_ms() + PATIENCE_MS;

	while (!child_has_ended(child)) {
		uint64_t now = now_ms();

		for (int signal = 1; to_pass_on >> signal; signal++)
			if (to_pass_on >> signal & 1)
				kill(child->pid, signal);
		to_pass_on = 0;
		if (nr_interrupts > 1)
			until = sooner(until, now + LAST_PATIENCE_MS);
		if (now >= until)
			return false;
		ppoll(NULL, 0, &step, &while_waiting);
	}
	return true;
}

int end_run(struct run *run)
{
	const struct child *child = &run->child;
	bool ended_by_us;
	int status;

	if (!run->command)
		return 0;
	ended_by_us = run->cut_short && !nr_interrupts &&
		      !child_has_ended(child);
	if (ended_by_us)
		kill(child->pid, SIGTERM);
	if (!child_ends_in_time(child)) {
		say("COMMAND (pid %d) has not ended, and is left running",
		    child->pid);
		return 0;
	}
	status = reap_child(child);
	return ended_by_us ? 0 : status;
}
