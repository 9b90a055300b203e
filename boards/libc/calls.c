/*
 * System calls without what musl wraps them in: the stopping of other threads,
 * which psample lacks, ways around kernels older than its oldest, and the
 * translation of requests that it never makes.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_fcntl64
#define SYS_fcntl64 SYS_fcntl
#endif

pid_t _Fork(void);

pid_t fork(void)
{
	return _Fork();
}

int getrlimit(int resource, struct rlimit *limit)
{
	return prlimit(0, resource, NULL, limit);
}

int setrlimit(int resource, const struct rlimit *limit)
{
	return prlimit(0, resource, limit, NULL);
}

/* musl takes these around what another thread might also be doing. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __lock(volatile int *lock)
{
	(void)lock;
}

void __unlock(volatile int *lock)
{
	(void)lock;
}
/* NOLINTEND(bugprone-reserved-identifier) */

int open(const char *path, int flags, ...)
{
	va_list args;
	mode_t mode = 0;

	va_start(args, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(args, mode_t);
	va_end(args);
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_LARGEFILE,
			    mode);
}

int pipe2(int ends[2], int flags)
{
	return (int)syscall(SYS_pipe2, ends, flags);
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
	  const sigset_t *mask)
{
	long left[2] = { timeout ? (long)timeout->tv_sec : 0,
			 timeout ? timeout->tv_nsec : 0 };

	return (int)syscall(SYS_ppoll, fds, count, timeout ? left : NULL, mask,
			    _NSIG / 8);
}

static int control(long call, int fd, int request, va_list args)
{
	return (int)syscall(call, fd, request, va_arg(args, void *));
}

int ioctl(int fd, int request, ...)
{
	va_list args;

	va_start(args, request);
	fd = control(SYS_ioctl, fd, request, args);
	va_end(args);
	return fd;
}

int fcntl(int fd, int request, ...)
{
	va_list args;

	va_start(args, request);
	fd = control(SYS_fcntl64, fd, request, args);
	va_end(args);
	return fd;
}
