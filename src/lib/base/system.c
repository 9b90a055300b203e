#include "system.h"
#include "format.h"

/* Some 32-bit kernels have only the 64-bit calls, and old ones lack them. */
static uint64_t psample_ask_clock(long call, long call64, long clock)
{
	long narrow[2] = { 0, 0 };
	int64_t wide[2] = { 0, 0 };

	if (psample_syscall(call, clock, narrow))
		psample_syscall(call64, clock, wide);
	return (uint64_t)(narrow[0] + wide[0]) * PSAMPLE_SECOND +
	       (uint64_t)(narrow[1] + wide[1]);
}

uint64_t psample_now(enum psample_clock clock)
{
	return psample_ask_clock(PSAMPLE_CLOCK_GETTIME, PSAMPLE_CLOCK_GETTIME64,
				 clock);
}

uint32_t psample_timer_resolution(void)
{
	return (uint32_t)psample_ask_clock(PSAMPLE_CLOCK_GETRES,
					   PSAMPLE_CLOCK_GETRES64,
					   PSAMPLE_MONOTONIC);
}

int psample_task_exists(uint32_t tid)
{
	return psample_syscall(SYS_getpgid, (long)tid) >= 0 || errno != ESRCH;
}

int psample_open_file(const char *path, struct stat *status)
{
	struct stat own;
	int fd;

	if (!status)
		status = &own;
	/* Look first: merely opening a device can have effects. */
	if (stat(path, status))
		return -errno;
	if (!S_ISREG(status->st_mode))
		return -ENOEXEC;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | PSAMPLE_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, status) && S_ISREG(status->st_mode))
		return fd;
	close(fd);
	return -ENOEXEC;
}

int psample_read_text(int fd, char *text, size_t size)
{
	int length;

	text[0] = '\0';
	if (fd < 0)
		return fd;
	length = (int)read(fd, text, size - 1);
	if (length < 0)
		length = -errno;
	else
		text[length] = '\0';
	close(fd);
	return length;
}

int psample_read_file(const char *path, char *text, size_t size)
{
	return psample_read_text(psample_open_file(path, NULL), text, size);
}

long psample_read_number(const char *path, long otherwise)
{
	char text[24];
	const char *at = text;

	if (psample_read_file(path, text, sizeof(text)) <= 0)
		return otherwise;
	if (*at != '-')
		return (long)psample_parse(&at, 10);
	at++;
	return -(long)psample_parse(&at, 10);
}

int psample_lines_open(struct psample_lines *lines, int fd)
{
	lines->fd = fd;
	lines->skipping = 0;
	lines->start = lines->end = 0;
	return fd < 0 ? fd : 0;
}

char *psample_next_line(struct psample_lines *lines)
{
	/*
	 * A kernel without preemption keeps even a real-time thread waiting
	 * while it words a file of /proc, and a page can take milliseconds.
	 */
	const size_t piece = 1024;

	for (;;) {
		char *line = lines->text + lines->start;
		unsigned size = lines->end - lines->start;
		char *newline = (char *)memchr(line, '\n', size);
		int skip = lines->skipping;
		ssize_t got;

		if (newline) {
			*newline = '\0';
			lines->start += (unsigned)(newline - line) + 1;
			lines->skipping = 0;
			if (skip)
				continue;
			return line;
		}
		if (skip)
			size = 0;
		memmove(lines->text, line, size);
		lines->start = lines->end = 0;
		got = read(lines->fd, lines->text + size,
			   PSAMPLE_MIN(sizeof(lines->text) - 1 - size, piece));
		if (got <= 0) {
			/* The last line, or one that fills the buffer. */
			lines->text[size] = '\0';
			lines->skipping = 1;
			return size ? lines->text : NULL;
		}
		lines->end = size + (unsigned)got;
	}
}

void psample_lines_close(struct psample_lines *lines)
{
	if (lines->fd >= 0)
		close(lines->fd);
}
