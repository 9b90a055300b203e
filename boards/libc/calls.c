/*
 * System calls without what musl wraps them in: the stopping of other threads,
 * which psample lacks, and the translation of requests that it never makes.
 */
#include <fcntl.h>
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
