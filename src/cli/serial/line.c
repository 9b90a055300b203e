#include "line.h"

#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/base/system.h"

enum {
	SEND_PATIENCE_MS = 2000,
	TRICKLE_MS = 10,
	EXIT_PATIENCE_MS = 500,
	/* timeout(1) and its like send one signal twice. */
	ECHO_MS = 200
};

#define SPEED(baud)                                                            \
	{                                                                      \
		baud, B##baud                                                  \
	}

static const struct {
	unsigned baud;
	speed_t code;
} speeds[] = {
	SPEED(1200),	SPEED(2400),	SPEED(4800),	SPEED(9600),
	SPEED(19200),	SPEED(38400),	SPEED(57600),	SPEED(115200),
	SPEED(230400),	SPEED(460800),	SPEED(500000),	SPEED(576000),
	SPEED(921600),	SPEED(1000000), SPEED(1152000), SPEED(1500000),
	SPEED(2000000), SPEED(2500000), SPEED(3000000), SPEED(4000000),
};

volatile sig_atomic_t interruptions;
static volatile sig_atomic_t last_signal;

static void count_interruption(int number)
{
	static int64_t counted_at = -ECHO_MS;

	last_signal = number;
	if (milliseconds() - counted_at >= ECHO_MS) {
		counted_at = milliseconds();
		interruptions++;
	}
}

static void catch_signals(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action = { .sa_handler = count_interruption };

	for (size_t i = 0; i < PSAMPLE_COUNT(signals); i++)
		sigaction(signals[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
}

void exit_if_interrupted(void)
{
	if (interruptions)
		die(128 + last_signal, "interrupted");
}

int64_t milliseconds(void)
{
	return (int64_t)(psample_now(PSAMPLE_MONOTONIC) / 1000000);
}

static speed_t speed_code(unsigned baud)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(speeds); i++)
		if (speeds[i].baud == baud)
			return speeds[i].code;
	die(STATUS_USAGE,
	    "--baud cannot be %u; give a standard rate, such as 9600, 115200 or 1500000",
	    baud);
}

static const char *describe_process(long pid)
{
	static char text[64];
	char path[64], name[32] = "";

	snprintf(path, sizeof(path), "/proc/%ld/comm", pid);
	psample_read_file(path, name, sizeof(name));
	snprintf(text, sizeof(text), "%.*s (pid %ld)", (int)strcspn(name, "\n"),
		 name, pid);
	return text;
}

/* Another process that has @path open, or 0; our parent is the last guess. */
static long find_opener(const char *path)
{
	char device[PATH_MAX], target[PATH_MAX];
	long opener = 0;
	glob_t links;

	if (!realpath(path, device) ||
	    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links))
		return 0;
	for (size_t i = 0; i < links.gl_pathc; i++) {
		const char *link = links.gl_pathv[i];
		long pid = strtol(link + strlen("/proc/"), NULL, 10);
		ssize_t size = readlink(link, target, sizeof(target));

		if (size == (ssize_t)strlen(device) && pid != getpid() &&
		    !memcmp(target, device, (size_t)size) &&
		    (!opener || pid != getppid()))
			opener = pid;
	}
	globfree(&links);
	return opener;
}

const char *line_rival(const struct line *line)
{
	static char text[96];
	long pid = line->baud ? find_opener(line->name) : 0;

	if (!pid)
		return "";
	snprintf(text, sizeof(text), "; %s has it open too",
		 describe_process(pid));
	return text;
}

static _Noreturn void die_in_use(const char *path, long pid)
{
	die(STATUS_FAILURE, "%s is in use by %s; close that first", path,
	    pid ? describe_process(pid) : "another program");
}

/* minicom and its like claim /dev/a/b with their pid in /var/lock/LCK..a_b. */
static void respect_lock_file(const char *path)
{
	char device[PATH_MAX], lock[PATH_MAX + 16];
	const char *names[] = { path, realpath(path, device) };

	for (size_t i = 0; i < PSAMPLE_COUNT(names) && names[i]; i++) {
		const char *name = names[i];
		size_t start = strlen("/var/lock/LCK..");
		long pid;

		name = strncmp(name, "/dev/", 5) ? basename(name) : name + 5;
		snprintf(lock, sizeof(lock), "/var/lock/LCK..%s", name);
		for (char *at = lock + start; (at = strchr(at, '/'));)
			*at = '_';
		pid = psample_read_number(lock, 0);
		if (pid > 0 && (!kill((pid_t)pid, 0) || errno == EPERM))
			die_in_use(path, pid);
	}
}

static int open_unclaimed(const char *path)
{
	int fd, exclusive = 0;

	respect_lock_file(path);
	fd = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 && errno == EBUSY)
		die_in_use(path, find_opener(path));
	if (fd < 0)
		die(STATUS_FAILURE, "cannot open %s: %s; %s", path,
		    strerror(errno),
		    errno == EACCES ?
			    "join the group that owns it, often dialout" :
			    "check the cable, and look in /dev/serial/by-id");
	if (!isatty(fd))
		die(STATUS_FAILURE,
		    "%s is not a terminal; name a serial port, such as /dev/ttyUSB0",
		    path);
	/* screen claims a port with TIOCEXCL, which root's open() ignores. */
	ioctl(fd, TIOCGEXCL, &exclusive);
	if (exclusive || (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK))
		die_in_use(path, find_opener(path));
	return fd;
}

void line_open_device(struct line *line, const char *path, unsigned baud)
{
	speed_t speed = speed_code(baud);
	int fd = open_unclaimed(path);
	struct termios modes;

	catch_signals();
	*line = (struct line){ .name = path,
			       .in = fd,
			       .out = fd,
			       .baud = baud,
			       .lent_terminal = -1 };
	tcgetattr(fd, &line->saved);
	modes = line->saved;
	cfmakeraw(&modes);
	modes.c_iflag &= ~(tcflag_t)(IXOFF | INPCK | IGNPAR);
	modes.c_cflag &= ~(tcflag_t)(CRTSCTS | CSTOPB);
	modes.c_cflag |= CLOCAL | CREAD;
	cfsetspeed(&modes, speed);
	if (tcsetattr(fd, TCSANOW, &modes))
		die(STATUS_FAILURE,
		    "cannot set %s to %u baud: %s; try another --baud", path,
		    baud, strerror(errno));
	tcflush(fd, TCIFLUSH);
}

/* The controlling terminal if we are in its foreground, or -1. */
static int open_own_terminal(void)
{
	int fd = open("/dev/tty", O_RDWR | O_CLOEXEC);

	if (fd < 0 || tcgetpgrp(fd) == getpgrp())
		return fd;
	close(fd);
	return -1;
}

/*
 * The command gets a process group of its own, so that it outlives a Ctrl-C.
 * Until the board is heard it has our terminal, where ssh asks its questions.
 */
void line_open_command(struct line *line, const char *command)
{
	int terminal = open_own_terminal(), to[2], from[2];
	pid_t pid;

	catch_signals();
	if (pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC) ||
	    (pid = fork()) < 0)
		die(STATUS_FAILURE, "cannot start '%s': %s", command,
		    strerror(errno));
	setpgid(pid, 0);
	if (!pid) {
		tcsetpgrp(terminal, getpid());
		signal(SIGPIPE, SIG_DFL);
		signal(SIGTTOU, SIG_DFL);
		dup2(to[0], STDIN_FILENO);
		dup2(from[1], STDOUT_FILENO);
		execl("/bin/sh", "sh", "-c", command, (char *)NULL);
		_exit(127);
	}
	close(to[0]);
	close(from[1]);
	fcntl(to[1], F_SETFL, O_NONBLOCK);
	*line = (struct line){ .name = command,
			       .in = from[0],
			       .out = to[1],
			       .command = pid,
			       .lent_terminal = terminal };
	tcgetattr(terminal, &line->saved);
}

static void take_terminal_back(struct line *line)
{
	if (line->lent_terminal < 0)
		return;
	tcsetpgrp(line->lent_terminal, getpgrp());
	/* The command may be cut off while it asks for a password. */
	tcsetattr(line->lent_terminal, TCSANOW, &line->saved);
	close(line->lent_terminal);
	line->lent_terminal = -1;
}

static bool command_ends(pid_t pid)
{
	for (int ms = 0; ms < EXIT_PATIENCE_MS; ms += 10) {
		if (waitpid(pid, NULL, WNOHANG))
			return true;
		poll(NULL, 0, 10);
	}
	return false;
}

void line_close(struct line *line)
{
	if (!line->name)
		return;
	line->name = NULL;
	if (!line->command) {
		tcsetattr(line->in, TCSANOW, &line->saved);
		close(line->in);
		return;
	}
	close(line->out);
	if (!command_ends(line->command)) {
		kill(-line->command, SIGTERM);
		if (!command_ends(line->command))
			kill(-line->command, SIGKILL);
	}
	close(line->in);
	take_terminal_back(line);
}

int64_t line_time(const struct line *line, size_t bytes)
{
	return line->baud ? (int64_t)(bytes * 10 * 1000 / line->baud) : 0;
}

void line_send(struct line *line, const char *text)
{
	struct pollfd room = { .fd = line->out, .events = POLLOUT };
	size_t size = strlen(text);
	int64_t deadline =
		milliseconds() + SEND_PATIENCE_MS + line_time(line, size);

	while (size && milliseconds() < deadline) {
		ssize_t sent = write(line->out, text, size);

		if (sent > 0) {
			text += sent;
			size -= (size_t)sent;
		} else if (errno == EAGAIN || errno == EINTR) {
			poll(&room, 1, 100);
		} else {
			return;
		}
	}
}

void line_trickle(struct line *line, const char *text)
{
	for (char keys[16]; *text; text += strlen(keys)) {
		snprintf(keys, sizeof(keys), "%.15s", text);
		line_send(line, keys);
		poll(NULL, 0, TRICKLE_MS);
	}
}

size_t line_receive(struct line *line, char *text, size_t size, int64_t ms)
{
	struct pollfd ready = { .fd = line->in, .events = POLLIN };
	ssize_t got;

	if (poll(&ready, 1, (int)PSAMPLE_MAX(ms, 0)) <= 0)
		return 0;
	got = read(line->in, text, size);
	if (got > 0) {
		take_terminal_back(line);
		return (size_t)got;
	}
	line->hung_up = !got || (errno != EAGAIN && errno != EINTR);
	return 0;
}
