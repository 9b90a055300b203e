#include "tool.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/read/profile.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "progress.h"

/* docs/names.md states these. */
enum {
	PATIENCE_SECONDS = 10,
	MAX_LINE = 4 << 20,
	MAX_LIMITED_MEMORY = 256 << 20
};

enum {
	TICK_MS = 200
};

static uint64_t now(void)
{
	return psample_now(PSAMPLE_MONOTONIC);
}

static bool is_program(const char *path)
{
	struct stat status;

	return !access(path, X_OK) && !stat(path, &status) &&
	       S_ISREG(status.st_mode);
}

bool tool_exists(const char *program)
{
	const char *folders = getenv("PATH");
	char path[PATH_MAX];

	if (strchr(program, '/'))
		return is_program(program);
	if (!folders)
		folders = "/bin:/usr/bin";
	do {
		int length = (int)strcspn(folders, ":");

		psample_format(path, sizeof(path), "%.*s%s%s", length, folders,
			       length ? "/" : "", program);
		if (is_program(path))
			return true;
		folders += length;
	} while (*folders++);
	return false;
}

/* It waits in a file, so that neither side can block the other. */
static bool has_input(struct tool *tool)
{
	if (!tool->input)
		tool->input = tmpfile();
	if (!tool->input)
		tool_fail(tool, "no temporary file can be made for it");
	return tool->input;
}

void tool_ask(struct tool *tool, const char *question)
{
	if (has_input(tool))
		fprintf(tool->input, "%s\n", question);
}

void tool_feed(struct tool *tool, struct psample_cursor *bytes)
{
	while (has_input(tool) && psample_more(bytes))
		putc((int)psample_get(bytes, 1), tool->input);
}

static _Noreturn void become(const struct tool *tool, int output,
			     const char *const arguments[])
{
	struct rlimit time = { tool->cpu_limit, tool->cpu_limit };
	struct rlimit memory = { MAX_LIMITED_MEMORY, MAX_LIMITED_MEMORY };
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	/* A group, so that a script is stopped with what it started. */
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (tool->cpu_limit) {
		setrlimit(RLIMIT_CPU, &time);
		setrlimit(RLIMIT_DATA, &memory);
	}
	dup2(tool->input ? fileno(tool->input) : null, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(tool->with_stderr ? output : null, STDERR_FILENO);
	execvp(arguments[0], (char *const *)arguments);
	_exit(127);
}

void tool_start(struct tool *tool, const char *const arguments[])
{
	int ends[2];

	if (!tool_exists(arguments[0]))
		tool_fail(tool, strerror(ENOENT));
	if (tool->failure)
		return;
	tool->buffer = malloc(MAX_LINE);
	if (!tool->buffer)
		out_of_memory();
	if ((tool->input && (fflush(tool->input) ||
			     lseek(fileno(tool->input), 0, SEEK_SET))) ||
	    pipe2(ends, O_CLOEXEC)) {
		tool_fail(tool, strerror(errno));
		return;
	}
	/* If that is ignored, as it may be inherited, no status is kept. */
	signal(SIGCHLD, SIG_DFL);
	tool->pid = fork();
	if (!tool->pid)
		become(tool, ends[1], arguments);
	if (tool->pid < 0)
		tool_fail(tool, strerror(errno));
	close(ends[1]);
	tool->output = ends[0];
	tool_progress(tool);
}

void tool_progress(struct tool *tool)
{
	tool->deadline =
		now() + (PATIENCE_SECONDS + tool->patience) * PSAMPLE_SECOND;
}

void tool_fail(struct tool *tool, const char *reason)
{
	if (!tool->failure)
		tool->failure = reason;
}

static bool is_alive(struct tool *tool)
{
	progress_show(tool->job, tool->done, tool->total);
	if (!tool->failure && now() > tool->deadline) {
		tool->hung = true;
		tool_fail(tool, "it made no progress, and was stopped");
	}
	return !tool->failure;
}

/* Adds to the buffer; returns false at the end. */
static bool read_more(struct tool *tool)
{
	struct pollfd output = { .fd = tool->output, .events = POLLIN };
	ssize_t size;

	if (tool->end - tool->start == MAX_LINE)
		tool_fail(tool, "its output makes no sense");
	while (is_alive(tool) && poll(&output, 1, TICK_MS) <= 0)
		;
	if (tool->failure)
		return false;
	tool->end -= tool->start;
	memmove(tool->buffer, tool->buffer + tool->start, tool->end);
	tool->start = 0;
	size = read(tool->output, tool->buffer + tool->end,
		    MAX_LINE - tool->end);
	if (size > 0)
		tool->end += (size_t)size;
	return size > 0;
}

char *tool_line(struct tool *tool)
{
	while (!tool->failure) {
		char *line = tool->buffer + tool->start;
		char *end = memchr(line, '\n', tool->end - tool->start);

		if (end) {
			*end = '\0';
			tool->start += (size_t)(end + 1 - line);
			return line;
		}
		if (!read_more(tool))
			break;
	}
	return NULL;
}

void tool_copy(struct tool *tool, FILE *to, uint64_t limit)
{
	for (; read_more(tool); tool->end = 0) {
		if (tool->end > limit)
			tool_fail(tool, "its output is too large");
		else if (fwrite(tool->buffer, tool->end, 1, to) != 1 ||
			 fflush(to))
			tool_fail(tool, strerror(errno));
		limit -= tool->end;
		tool_progress(tool);
	}
}

static void reap(struct tool *tool)
{
	int status;

	while (is_alive(tool)) {
		if (waitpid(tool->pid, &status, WNOHANG) == tool->pid) {
			if (status)
				tool_fail(tool, "it failed");
			return;
		}
		poll(NULL, 0, 1);
	}
	kill(-tool->pid, SIGKILL);
	kill(tool->pid, SIGKILL);
	waitpid(tool->pid, NULL, 0);
}

const char *tool_finish(struct tool *tool)
{
	if (tool->input)
		fclose(tool->input);
	if (tool->pid)
		close(tool->output);
	if (tool->pid > 0)
		reap(tool);
	free(tool->buffer);
	progress_hide();
	return tool->failure;
}
