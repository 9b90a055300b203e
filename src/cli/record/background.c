/* --background: the caller goes on as soon as sampling is armed. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record.h"

static int to_parent;

void enter_background(void)
{
	int ends[2], status = 0;
	pid_t recorder;
	char byte;

	if (pipe2(ends, O_CLOEXEC) || (recorder = fork()) < 0)
		die(STATUS_FAILURE, "cannot go into the background: %s",
		    strerror(errno));
	if (!recorder) {
		close(ends[0]);
		to_parent = ends[1];
		setsid();
		return;
	}
	close(ends[1]);
	if (read(ends[0], &byte, 1) == 1) {
		/* A closed standard output is held open for reading. */
		if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY)
			write_text(STDOUT_FILENO, "%d\n", recorder);
		exit(0);
	}
	waitpid(recorder, &status, 0);
	exit(WEXITSTATUS(status) ? WEXITSTATUS(status) : STATUS_FAILURE);
}

/* Whoever reads our pipes, as $(...) does, would wait for as long as we run. */
void let_go_of_pipes(void)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct stat status;

	/* Early in a boot there may be no /dev. */
	if (nothing < 0)
		nothing = open("/", O_RDONLY | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (!fd || fstat(fd, &status) || S_ISFIFO(status.st_mode) ||
		    S_ISSOCK(status.st_mode))
			dup2(nothing, fd);
	close(nothing);
}

void leave_parent(void)
{
	/* Only now, or COMMAND would ignore it too. */
	set_signal(SIGHUP, SIG_IGN);
	let_go_of_pipes();
	if (write(to_parent, "", 1) > 0)
		close(to_parent);
}
