/* System calls whose wrappers in musl are large, or fail on some kernels. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef SYS_fcntl64
#define SYS_FCNTL SYS_fcntl64
#else
#define SYS_FCNTL SYS_fcntl
#endif

/* POSIX's _Fork() leaves out the locks and handlers that only threads need. */
pid_t fork(void)
{
	return _Fork();
}

/* libgcc calls this at a division by zero. */
int raise(int signal)
{
	return kill(getpid(), signal);
}

/* musl's can stop all other threads, for kernels before 2.6.36. */
int setrlimit(int resource, const struct rlimit *limit)
{
	return prlimit(0, resource, limit, NULL);
}

int getrlimit(int resource, struct rlimit *limit)
{
	return prlimit(0, resource, NULL, limit);
}

/* musl's converts the times in sound, video and socket requests. */
int ioctl(int fd, int request, ...)
{
	va_list args;
	void *argument;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}

/* musl's versions of these serve older kernels, or guard their stacks. */

int fcntl(int fd, int command, ...)
{
	va_list args;
	long argument;

	va_start(args, command);
	argument = va_arg(args, long);
	va_end(args);
	return (int)syscall(SYS_FCNTL, fd, command, argument);
}

/* The kernel ignores the mode unless a file is created. */
int open(const char *path, int flags, ...)
{
	va_list args;
	mode_t mode;

	va_start(args, flags);
	mode = va_arg(args, mode_t);
	va_end(args);
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_LARGEFILE,
			    mode);
}

int pipe2(int ends[2], int flags)
{
	return (int)syscall(SYS_pipe2, ends, flags);
}

ssize_t readlink(const char *restrict path, char *restrict text, size_t size)
{
	return syscall(SYS_readlinkat, AT_FDCWD, path, text, size);
}

/* If only one of these two were replaced, musl's other could bring both. */
int epoll_ctl(int fd, int operation, int target, struct epoll_event *event)
{
	return (int)syscall(SYS_epoll_ctl, fd, operation, target, event);
}

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout_ms)
{
	return (int)syscall(SYS_epoll_pwait, fd, events, count, timeout_ms,
			    NULL, _NSIG / 8);
}

int sigprocmask(int how, const sigset_t *restrict set, sigset_t *restrict old)
{
	return (int)syscall(SYS_rt_sigprocmask, how, set, old, _NSIG / 8);
}

#ifdef SYS_mmap2
void *mmap(void *start, size_t size, int access, int flags, int fd,
	   off_t offset)
{
	return (void *)syscall(SYS_mmap2, start, size, access, flags, fd,
			       (long)((uint64_t)offset / 4096));
}
#endif

pid_t tcgetpgrp(int fd)
{
	pid_t group;

	return ioctl(fd, TIOCGPGRP, &group) ? -1 : group;
}

int isatty(int fd)
{
	struct winsize size;

	return !ioctl(fd, TIOCGWINSZ, &size);
}

#ifdef SYS_ppoll_time64
/* musl's needs a kernel with CONFIG_COMPAT_32BIT_TIME. */
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
	  const sigset_t *mask)
{
	struct timespec left = timeout ? *timeout : (struct timespec){ 0 };
	long narrow[2] = { (long)left.tv_sec, left.tv_nsec };
	int64_t wide[2] = { left.tv_sec, left.tv_nsec };
	long result = syscall(SYS_ppoll, fds, count, timeout ? narrow : NULL,
			      mask, _NSIG / 8);

	if (result < 0 && errno == ENOSYS)
		result = syscall(SYS_ppoll_time64, fds, count,
				 timeout ? wide : NULL, mask, _NSIG / 8);
	return (int)result;
}
#endif
