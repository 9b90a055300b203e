/*
 * Stops a thread, samples it, and lets it go. No signal is used to stop it, so
 * the kernel undoes all of this if psample dies.
 */
#include <signal.h>
#include <sys/wait.h>

#include "tracer.h"

enum {
	SEIZE = 0x4206,
	INTERRUPT = 0x4207,
	/* Linux 3.1 to 3.3 only seize for those who pass this. */
	EARLY_SEIZE = INT32_MIN,
	PATIENCE_MS = 1000
};

static struct sigaction run_action, plain_suspend;
static volatile sig_atomic_t suspend_wanted;

/* Past its mapping there may be a device's registers, not to be read. */
static void find_stack(struct task *task, uintptr_t sp)
{
	struct psample_lines lines;
	struct psample_mmap mmap;
	char *line;

	task->stack_end = 0;
	psample_lines_open(&lines, psample_open_task_file(task->pid, task->tid,
							  "maps"));
	while (sp >= task->stack_end && (line = psample_next_line(&lines))) {
		psample_parse_mmap(line, &mmap);
		task->stack_start = (uintptr_t)mmap.start;
		task->stack_end = (uintptr_t)mmap.end;
	}
	psample_lines_close(&lines);
}

static void copy_stack(struct task *task, uintptr_t sp,
		       struct psample_snapshot *snapshot)
{
	uint32_t room = tracer.ps->source.stack_bytes;

	if (sp < task->stack_start || sp >= task->stack_end)
		find_stack(task, sp);
	snapshot->stack = tracer.stack;
	if (sp < task->stack_end)
		snapshot->stack_size = (uint32_t)psample_read_memory(
			task->tid, sp, tracer.stack,
			PSAMPLE_MIN(task->stack_end - sp, room));
	snapshot->cut = snapshot->stack_size == room;
}

/* Whether its process has executed a program, or loaded or dropped code. */
static bool was_remapped(struct task *task, const struct task_stat *stat,
			 const struct task_status *status)
{
	uint32_t layout = (uint32_t)(stat->field[STAT_CODE_END] +
				     stat->field[STAT_STACK]) ^
			  status->library_size;
	struct task *leader = find_task(task->pid);

	if (!leader)
		leader = task;
	if (leader->layout == layout)
		return false;
	leader->layout = layout;
	task->stack_end = 0;
	return true;
}

/*
 * Returns the signal to let the thread go with, or -1 if it must not go yet.
 * An early kernel sends SIGTRAP after an exec, which would kill it untraced.
 */
static int signal_to_pass(const struct task *task, const siginfo_t *stop,
			  const struct task_status *status)
{
	bool is_signal = stop->si_code <= SI_KERNEL;

	if (!tracer.early_kernel)
		return is_signal ? stop->si_signo : 0;
	if (is_signal)
		return stop->si_signo != SIGTRAP || stop->si_code != SI_USER ||
				       stop->si_pid != (pid_t)task->pid ?
			       stop->si_signo :
			       0;
	return status->own_signals & 1 << (SIGTRAP - 1) ? -1 : 0;
}

/*
 * A thread that had just been woken, and still waited for a CPU, stops in the
 * call that it slept in. Only its system time tells that from work in a call.
 */
static bool is_fair(struct task *task, const struct position *at)
{
	uint64_t time = task->count * tracer.ps->source.period;

	if (tracer.letting_go || (at->in_call && !task->calls_count))
		return false;
	task->paid += time;
	if (at->in_call)
		task->paid_in_calls += time;
	return true;
}

static void collect(struct task *task, const siginfo_t *stop)
{
	struct position at = { .snapshot = { .machine = PSAMPLE_NATIVE,
					     .word = sizeof(long),
					     .big_endian = PSAMPLE_BIG_ENDIAN,
					     .known = UINT64_MAX } };
	struct psample_sample sample = { .pid = (int)task->pid,
					 .tid = (int)task->tid };
	struct task_status status = { 0 };
	struct task_stat stat;
	int signal;

	read_task_status(task->tid, &status);
	signal = signal_to_pass(task, stop, &status);
	if (signal < 0) {
		trace(PTRACE_CONT, task->tid, 0, 0);
		return;
	}
	if (read_registers(task, &at) && is_fair(task, &at) &&
	    read_task_stat(task, &stat)) {
		sample.time = psample_present(tracer.ps);
		sample.ip = at.pc;
		sample.count = task->count;
		sample.cpu = (int)stat.field[STAT_CPU];
		sample.comm = stat.is.comm;
		psample_feed_thread(tracer.ps, &sample,
				    was_remapped(task, &stat, &status));
		if (tracer.stack)
			copy_stack(task, at.sp, &at.snapshot);
	}
	/* This fails if it has been killed meanwhile. */
	task->held = trace(PTRACE_DETACH, task->tid, 0, signal);
	task->count = 0;
	if (sample.count) {
		tracer.nr_repeats += (uint32_t)sample.count - 1;
		psample_feed(tracer.ps, &sample, &at.snapshot);
	}
}

/* A traced thread that dies is only seen by its parent once we have seen it. */
void reap(struct task *task)
{
	const struct child *command = &tracer.recording->run.child;
	int status;
	pid_t result;

	if ((pid_t)task->tid == command->pid) {
		task->held = task->held && !child_has_ended(command);
		return;
	}
	result = waitpid((pid_t)task->tid, &status, WNOHANG | __WALL);
	if (result < 0 || (result && !WIFSTOPPED(status)))
		task->held = false;
}

/* Returns whether any is still held. */
static bool visit_held(bool collecting)
{
	bool any = false;

	for (uint32_t id = tracer.tasks.array.count; id; id--) {
		struct task *task = task_at(id);
		siginfo_t stop;

		if (!task->held)
			continue;
		/* Unlike a wait, this leaves the thread its signal. */
		if (trace(PTRACE_GETSIGINFO, task->tid, 0, (long)&stop))
			reap(task);
		else if (collecting)
			collect(task, &stop);
		any |= task->held;
	}
	return any;
}

/* Like the run's own handlers, this only runs during a wait or a seizure. */
static void note_signal(int signal, siginfo_t *info, void *context)
{
	if (signal == SIGTSTP) {
		suspend_wanted = 1;
		return;
	}
	visit_held(tracer.letting_go);
	run_action.sa_sigaction(signal, info, context);
}

static void mask_signal(int how, int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	sigprocmask(how, &set, NULL);
}

static void take_signals(void)
{
	struct sigaction action = run_action;

	action.sa_sigaction = note_signal;
	sigaction(SIGCHLD, &action, NULL);
	mask_signal(SIG_BLOCK, SIGTSTP);
	if (plain_suspend.sa_handler != SIG_IGN)
		sigaction(SIGTSTP, &action, NULL);
}

bool prepare_stops(void)
{
	sigaction(SIGCHLD, NULL, &run_action);
	sigaction(SIGTSTP, NULL, &plain_suspend);
	take_signals();
	/* No task has this ID, but a filter refuses before anybody looks. */
	return trace(SEIZE, INT32_MAX, 0, 0) && errno == ESRCH;
}

void hold_if_ours(struct task *task)
{
	task->held = !trace(INTERRUPT, task->tid, 0, 0);
}

/*
 * Seizing waits for an exec in that process, and an exec for its other threads
 * to be reaped, which may be up to us: hence SIGCHLD is let in.
 */
void ask_to_stop(struct task *task)
{
	mask_signal(SIG_UNBLOCK, SIGCHLD);
	if (trace(SEIZE, task->tid, 0, 0) && errno == EIO) {
		tracer.early_kernel = true;
		trace(SEIZE, task->tid, 0, EARLY_SEIZE);
	}
	hold_if_ours(task);
	mask_signal(SIG_BLOCK, SIGCHLD);
}

/* Ctrl-Z is held back until then, so that no thread is left waiting for us. */
void let_all_go(void)
{
	tracer.letting_go = true;
	for (unsigned ms = 0; visit_held(true) && ms < PATIENCE_MS; ms += 10)
		poll(NULL, 0, 10);
	sigaction(SIGTSTP, &plain_suspend, NULL);
	if (suspend_wanted)
		kill(getpid(), SIGTSTP);
	suspend_wanted = 0;
	mask_signal(SIG_UNBLOCK, SIGTSTP);
}

void collect_stops(void)
{
	visit_held(true);
	if (suspend_wanted) {
		let_all_go();
		take_signals();
		tracer.letting_go = false;
	}
}
