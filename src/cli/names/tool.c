#include "tool.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* They wait in a file, so that neither side can block the other. */
void tool_ask(struct tool *tool, const char *question)
{
	if (!tool->questions)
		tool->questions = tmpfile();
	if (tool->questions)
		fprintf(tool->questions, "%s\n", question);
}

int tool_start(struct tool *tool, const char *const arguments[])
{
	posix_spawn_file_actions_t actions;
	int ends[2], error;

	if (!tool->questions || fflush(tool->questions) ||
	    fseek(tool->questions, 0, SEEK_SET) || pipe2(ends, O_CLOEXEC))
		return errno ? errno : EIO;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(tool->questions),
					 STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null",
					 O_WRONLY, 0);
	error = posix_spawnp(&tool->pid, arguments[0], &actions, NULL,
			     (char *const *)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (error)
		tool->pid = 0;
	else
		tool->answers = fdopen(ends[0], "r");
	if (!tool->answers)
		close(ends[0]);
	return error;
}

char *tool_answer(struct tool *tool)
{
	ssize_t length = 0;

	if (tool->answers)
		length = getline(&tool->line, &tool->capacity, tool->answers);
	if (length <= 0 || tool->line[length - 1] != '\n')
		return NULL;
	tool->line[length - 1] = '\0';
	return tool->line;
}

bool tool_finish(struct tool *tool)
{
	int status = 0;

	if (tool->questions)
		fclose(tool->questions);
	if (tool->answers)
		fclose(tool->answers);
	free(tool->line);
	if (tool->pid)
		waitpid(tool->pid, &status, 0);
	return tool->pid && !status;
}
