/* Finds the target's threads, and those that they start, through /proc. */

#include "lib/base/format.h"
#include "tracer.h"

enum {
	SET_CHILD_SUBREAPER = 36 /* Linux 3.4 */
};

bool read_task_stat(const struct task *task, struct task_stat *stat)
{
	const char *at;
	char text[1024];

	psample_read_text(psample_open_task_file(task->pid, task->tid, "stat"),
			  text, sizeof(text));
	if (!psample_parse_stat(text, &stat->is))
		return false;
	at = strrchr(text, ')');
	for (unsigned field = 3; field <= STAT_CPU; field++) {
		while (*at && *at++ != ' ')
			;
		stat->field[field] = *at == '-' ? 0 : psample_parse(&at, 10);
	}
	return true;
}

bool read_task_status(uint32_t tid, struct task_status *status)
{
	static const char keys[][7] = { "Tgid:", "PPid:", "Tracer", "SigPnd",
					"ShdPnd" };
	uint32_t values[PSAMPLE_COUNT(keys)] = { 0 };
	struct psample_lines lines;
	const char *line;

	if (psample_lines_open(&lines,
			       psample_open_task_file(tid, 0, "status")))
		return false;
	while ((line = psample_next_line(&lines))) {
		const char *value = strchr(line, '\t');

		for (size_t i = 0; value && i < PSAMPLE_COUNT(keys); i++)
			if (!strncmp(line, keys[i], strlen(keys[i])))
				values[i] = (uint32_t)psample_parse(
					&value, *line == 'S' ? 16 : 10);
	}
	psample_lines_close(&lines);
	memcpy(status, values, sizeof(*status));
	return status->pid;
}

uint64_t read_task_numbers(const struct task *task, const char *name,
			   uint64_t *second)
{
	char text[48];
	const char *at = text;
	uint64_t first;

	psample_read_text(psample_open_task_file(task->pid, task->tid, name),
			  text, sizeof(text));
	first = psample_parse(&at, 10);
	if (second)
		*second = psample_parse(&at, 10);
	return first;
}

static struct task *add_task(uint32_t pid, uint32_t tid)
{
	struct task *task = task_at(psample_table_add(&tracer.tasks, &tid));

	if (!task) {
		psample_tell(&tracer.setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
	} else if (!task->pid) {
		task->pid = pid;
		task->settled = tracer.tick - 1;
		task->busy_until = tracer.tick + 2;
	}
	return task;
}

/* Opening its memory takes the same right as tracing it, and wakes nobody. */
static bool may_trace(uint32_t id)
{
	int fd = psample_open_task_file(id, 0, "mem");
	struct psample_task_stat stat;

	if (fd >= 0)
		close(fd);
	if (psample_read_stat(id, id, &stat) && stat.state == 'Z')
		return true;
	return fd != -EACCES && fd != -EPERM &&
	       !psample_read_status(psample_open_task_file(id, 0, "status"))
			.kernel_thread;
}

static int add_target(uint32_t id)
{
	struct psample_log *log = &tracer.setup->log;
	struct psample_folder threads;
	struct task_status status;

	if (!read_task_status(id, &status))
		return psample_say(log, -ESRCH, PSAMPLE_DIAG_NO_TARGET, "task",
				   id, 0);
	if (status.tracer)
		return psample_say(log, -EBUSY, DIAG_ALREADY_TRACED, "", id,
				   status.tracer);
	if (!may_trace(id))
		return psample_say(log, -EPERM, DIAG_TRACE_FORBIDDEN, "", id,
				   0);
	add_task(status.pid, id);
	if (tracer.setup->scope == PSAMPLE_THREADS)
		return 0;
	psample_folder_open(&threads, status.pid);
	while ((id = psample_folder_next(&threads)))
		add_task(status.pid, id);
	return 0;
}

/* "0.00 0.01 0.05 RUNNABLE/THREADS NEWEST-PID"; the latter is 0 without it. */
static uint32_t read_load(void)
{
	uint32_t runnable;
	const char *at;
	char text[96];

	psample_read_file("/proc/loadavg", text, sizeof(text));
	at = strchr(text, '/');
	if (!at)
		return 0;
	while (at > text && *at != ' ')
		at--;
	runnable = (uint32_t)psample_parse(&at, 10);
	at++;
	psample_parse(&at, 10);
	tracer.newest = (uint32_t)psample_parse(&at, 10);
	return runnable;
}

int add_targets(void)
{
	const uint32_t *targets = tracer.setup->targets.items;
	int error = 0;

	read_load();
	if (!tracer.newest)
		return psample_tell(&tracer.setup->log, -EIO,
				    DIAG_PTRACE_NEEDS_PROC);
	tracer.recent[0] = tracer.recent[1] = tracer.newest;
	/* So that COMMAND's orphans can still be told from strangers. */
	if (tracer.setup->on_exec)
		syscall(SYS_prctl, (long)SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
	for (uint32_t i = 0; !error && i < tracer.setup->targets.count; i++)
		error = add_target(targets[i]);
	return error;
}

static bool is_orphan(const struct task_status *status)
{
	const struct recording *recording = tracer.recording;

	return tracer.setup->on_exec && status->parent == (uint32_t)getpid() &&
	       status->pid != (uint32_t)recording->sink.syncer &&
	       status->pid != (uint32_t)recording->last_syncer;
}

/* IDs are given out in order, so a parent is met before its child. */
static void add_since(uint32_t id)
{
	struct task_status status;
	uint32_t limit = UINT32_MAX;

	if (id > tracer.newest)
		limit = (uint32_t)psample_read_number(
			"/proc/sys/kernel/pid_max", 32768);
	while (id != tracer.newest) {
		if (id++ >= limit) {
			id = 1;
			limit = UINT32_MAX;
		}
		if (!find_task(id) && psample_task_exists(id) &&
		    read_task_status(id, &status) &&
		    (find_task(status.pid) ||
		     (status.pid == id &&
		      (find_task(status.parent) || is_orphan(&status)))))
			add_task(status.pid, id);
	}
}

uint32_t add_newborns(bool look_again)
{
	uint32_t since = tracer.newest, runnable = read_load();

	/* An ID is given out a little before /proc shows its task. */
	if (look_again) {
		since = tracer.recent[1];
		tracer.recent[1] = tracer.recent[0];
		tracer.recent[0] = tracer.newest;
	}
	if (tracer.setup->scope != PSAMPLE_THREADS)
		add_since(since);
	return runnable;
}
