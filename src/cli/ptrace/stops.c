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

/* The sample that the next call gives, if it has a count. */
static struct {
	struct psample_record sample;
	struct psample_raw_stack stack;
	struct task_stat stat;
	int signal;
} taken;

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
	uint32_t room = tracer.stack_bytes;

	if (sp < task->stack_start || sp >= task->stack_end)
		find_stack(task, sp);
	snapshot->stack = tracer.stack;
	if (sp < task->stack_end)
		snapshot->stack_size = (uint32_t)psample_read_memory(
			task->tid, sp, tracer.stack,
			PSAMPLE_MIN(task->stack_end - sp, room));
	snapshot->cut = snapshot->stack_size == room;
}

/*
 * No record tells of an exec or a library. But new code cannot run without a
 * page fault, so until the next of those the mappings are as they were.
 */
static bool may_have_remapped(struct task *task)
{
	const struct task process = { .pid = task->pid };
	struct task *leader = find_task(task->pid);
	struct task_stat stat;
	uint32_t layout;

	if (!read_task_stat(&process, &stat))
		return false;
	layout = (uint32_t)(stat.field[STAT_MINOR_FAULTS] +
			    stat.field[STAT_MAJOR_FAULTS]) +
		 1;
	if (!leader)
		leader = task;
	if (task->stack_layout != layout)
		task->stack_end = 0;
	task->stack_layout = layout;
	if (leader->layout == layout)
		return false;
	leader->layout = layout;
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
 * Once it has stopped, its time is told exactly. A thread that mostly waits for
 * a CPU keeps little of its advance, since it may end before it has repaid it.
 */
static void cut_to_earned(struct task *task)
{
	uint64_t waited, earned = read_task_numbers(task, "schedstat", &waited);

	if (!earned)
		return;
	earned += tracer.period / 256 * (earned * 256 / (earned + waited));
	while (task->count &&
	       task->paid + time_of_ticks(task->count - 1) >= earned)
		task->count--;
}

/*
 * A thread that had just been woken, and still waited for a CPU, stops in the
 * call that it slept in. One on another CPU may stop in a call that it reached
 * before the interrupt did. Only system time tells those from work in a call.
 */
static bool is_fair(struct task *task, const struct position *at)
{
	uint64_t time;

	if (at->in_call && task->count > task->calls_count) {
		/* If it runs on, its next stop stands for the other ticks. */
		task->settled -= task->count - task->calls_count;
		task->count = task->calls_count;
	}
	if (tracer.letting_go || !task->count)
		return false;
	time = time_of_ticks(task->count);
	task->paid += time;
	if (at->in_call)
		task->paid_in_calls += time;
	return true;
}

/* Reads a stopped thread. Returns the signal to let it go with, as above. */
static int examine(const struct task *task, const siginfo_t *stop,
		   struct position *at)
{
	struct task_status status = { 0 };
	int signal;

	*at = (struct position){ .snapshot = { .machine = PSAMPLE_NATIVE,
					       .word = sizeof(long),
					       .big_endian = PSAMPLE_BIG_ENDIAN,
					       .known = UINT64_MAX } };
	read_task_status(task->tid, &status);
	signal = signal_to_pass(task, stop, &status);
	if (signal < 0)
		trace(PTRACE_CONT, task->tid, 0, 0);
	else if (!read_registers(task, at))
		at->pc = 0;
	return signal;
}

/* Returns whether it is still held, as when it was killed meanwhile. */
static bool let_go(const struct task *task, int signal)
{
	return signal < 0 || trace(PTRACE_DETACH, task->tid, 0, signal);
}

/* The thread stays stopped while the tracker reads its mappings. */
static bool begin_sample(struct task *task, const siginfo_t *stop,
			 struct psample_record *scan)
{
	struct psample_record *sample = &taken.sample;
	struct position at;

	taken.signal = examine(task, stop, &at);
	cut_to_earned(task);
	if (!at.pc || !task->count || !is_fair(task, &at) ||
	    !read_task_stat(task, &taken.stat)) {
		task->held = let_go(task, taken.signal);
		task->count = task->held ? task->count : 0;
		return false;
	}
	*sample =
		(struct psample_record){ .pid = task->pid,
					 .tid = task->tid,
					 .cpu = (int)taken.stat.field[STAT_CPU],
					 .time = psample_now(PSAMPLE_MONOTONIC),
					 .ip = at.pc,
					 .comm = taken.stat.is.comm };
	*scan = *sample;
	scan->type = PSAMPLE_RECORD_SCAN;
	scan->count = may_have_remapped(task);
	sample->count = task->count;
	sample->weight = time_of_ticks(task->count);
	if (tracer.stack) {
		copy_stack(task, at.sp, &at.snapshot);
		taken.stack.snapshot = at.snapshot;
		sample->stack = &taken.stack;
	}
	return true;
}

static void end_sample(struct psample_record *record)
{
	struct task *task = find_task(taken.sample.tid);

	task->held = let_go(task, taken.signal);
	tracer.nr_samples += task->count;
	tracer.nr_repeats += task->count - 1;
	task->count = 0;
	*record = taken.sample;
	taken.sample.count = 0;
}

/* A traced thread that dies is only seen by its parent once we have seen it. */
static bool has_been_reaped(const struct task *task)
{
	const struct child *command = &tracer.recording->run.child;
	int status;
	pid_t result;

	if ((pid_t)task->tid == command->pid)
		return child_has_ended(command);
	result = waitpid((pid_t)task->tid, &status, WNOHANG | __WALL);
	return result < 0 || (result && !WIFSTOPPED(status));
}

void reap(struct task *task)
{
	task->held = !has_been_reaped(task) && task->held;
}

/* Unlike a wait, this leaves the thread its signal. */
static bool has_stopped(const struct task *task, siginfo_t *stop)
{
	return !trace(PTRACE_GETSIGINFO, task->tid, 0, (long)stop);
}

/* Reaps it, or lets it go if that is wanted. Says whether it is still held. */
static bool attend_to(const struct task *task)
{
	struct position at;
	siginfo_t stop;

	if (!task->held)
		return false;
	if (!has_stopped(task, &stop))
		return !has_been_reaped(task);
	return !tracer.letting_go || let_go(task, examine(task, &stop, &at));
}

/* It only runs during a wait or a seizure, and changes none of our tasks. */
static void note_signal(int signal, siginfo_t *info, void *context)
{
	int error = errno;

	if (signal == SIGTSTP) {
		suspend_wanted = 1;
		return;
	}
	for (uint32_t id = tracer.tasks.array.count; id; id--)
		attend_to(task_at(id));
	run_action.sa_sigaction(signal, info, context);
	errno = error;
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

static bool any_still_held(void)
{
	bool any = false;

	for (uint32_t id = tracer.tasks.array.count; id; id--)
		any |= task_at(id)->held = attend_to(task_at(id));
	return any;
}

/* Ctrl-Z is held back until then, so that no thread is left waiting for us. */
void let_all_go(void)
{
	tracer.letting_go = true;
	if (taken.sample.count)
		end_sample(&(struct psample_record){ .count = 0 });
	for (unsigned ms = 0; any_still_held() && ms < PATIENCE_MS; ms += 10)
		poll(NULL, 0, 10);
	sigaction(SIGTSTP, &plain_suspend, NULL);
	if (suspend_wanted)
		kill(getpid(), SIGTSTP);
	suspend_wanted = 0;
	mask_signal(SIG_UNBLOCK, SIGTSTP);
}

bool next_stop(struct psample_record *record)
{
	siginfo_t stop;

	if (taken.sample.count) {
		end_sample(record);
		return true;
	}
	if (!tracer.in_round)
		tracer.unvisited = tracer.tasks.array.count;
	tracer.in_round = true;
	while (tracer.unvisited) {
		struct task *task = task_at(tracer.unvisited--);

		if (task->gone) {
			*record = (struct psample_record){
				.type = PSAMPLE_RECORD_EXIT,
				.pid = task->pid,
				.tid = task->tid
			};
			psample_table_remove(&tracer.tasks,
					     tracer.unvisited + 1);
			return true;
		}
		if (task->held && !has_stopped(task, &stop))
			reap(task);
		else if (task->held && begin_sample(task, &stop, record))
			return true;
	}
	tracer.in_round = false;
	if (suspend_wanted) {
		let_all_go();
		take_signals();
		tracer.letting_go = false;
	}
	return false;
}
