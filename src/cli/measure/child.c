/* COMMAND: held until its events are armed, and then left to itself. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

void hold_child(struct child *child, char **command, void (*prepare)(void))
{
	unsigned char byte;
	int gate[2], answer[2];

	/* Pipes, since a small kernel may have no sockets. */
	if (pipe2(gate, O_CLOEXEC) || pipe2(answer, O_CLOEXEC) ||
	    (child->pid = fork()) < 0)
		die(STATUS_FAILURE, "cannot start %s: %s", command[0],
		    strerror(errno));
	close(answer[child->pid != 0]);
	child->gate = gate[1];
	child->answer = answer[0];
	if (child->pid) {
		close(gate[0]);
		return;
	}
	close(gate[1]);
	if (prepare)
		prepare();
	if (read(gate[0], &byte, 1) == 1) {
		execvp(command[0], command);
		byte = (unsigned char)errno;
		if (write(answer[1], &byte, 1) < 0)
			_exit(STATUS_CANNOT_RUN);
	}
	_exit(STATUS_NOT_FOUND);
}

int release_child(struct child *child, char **command)
{
	unsigned char error = 0;
	bool failed = write(child->gate, &error, 1) == 1 &&
		      read(child->answer, &error, 1) == 1;

	close(child->gate);
	close(child->answer);
	if (!failed)
		return 0;
	waitpid(child->pid, NULL, 0);
	say("cannot run %s: %s; check %s", command[0], strerror(error),
	    error == ENOENT ? "its name, and PATH" :
			      "that it is a program that you may execute");
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* It is left unreaped, so that its CPU time can still be read. */
bool child_has_ended(const struct child *child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)child->pid, &info,
		      WEXITED | WNOHANG | WNOWAIT) ||
	       (info.si_pid && info.si_code != CLD_TRAPPED);
}

int reap_child(const struct child *child)
{
	int status = 0;

	waitpid(child->pid, &status, 0);
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) :
				     WEXITSTATUS(status);
}
