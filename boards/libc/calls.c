/* System calls whose wrappers in musl are large, or fail on some kernels. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* POSIX's _Fork() leaves out the locks and handlers that only threads need. */
pid_t fork(void)
{
	return _Fork();
}

/* musl's can stop all other threads, for kernels before 2.6.36. */
int setrlimit(int resource, const struct rlimit *limit)
{
	return prlimit(0, resource, limit, NULL);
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
