/* Waiting for the rings, for the time, and for other threads; no signals. */
#include <sys/epoll.h>

#include "../base/system.h"
#include "handle.h"

enum {
	PSAMPLE_FREE,
	PSAMPLE_HELD,
	PSAMPLE_WANTED,
	PSAMPLE_FUTEX_WAIT = 128,
	PSAMPLE_FUTEX_WAKE = 129
};

/* A futex, so that a program without threads needs no thread library. */
void psample_lock(const struct psample *ps)
{
	int *lock = (int *)(uintptr_t)&ps->lock, state = PSAMPLE_HELD;

	while (__atomic_exchange_n(lock, state, __ATOMIC_ACQUIRE)) {
		if (state == PSAMPLE_WANTED)
			psample_syscall(SYS_futex, lock,
					(long)PSAMPLE_FUTEX_WAIT,
					(long)PSAMPLE_WANTED, 0L);
		state = PSAMPLE_WANTED;
	}
}

int psample_unlock(const struct psample *ps, int result)
{
	int *lock = (int *)(uintptr_t)&ps->lock;

	if (__atomic_exchange_n(lock, PSAMPLE_FREE, __ATOMIC_RELEASE) ==
	    PSAMPLE_WANTED)
		psample_syscall(SYS_futex, lock, (long)PSAMPLE_FUTEX_WAKE, 1L);
	return result;
}

/* By edges, since a ring hangs up for ever once its opener's thread exits. */
static int psample_wait_for(const struct psample *ps, int fd, uint32_t how)
{
	struct epoll_event event;

	memset(&event, 0, sizeof(event));
	event.events = (uint32_t)EPOLLIN | how;
	return epoll_ctl(ps->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int psample_wait_open(struct psample *ps)
{
	const struct psample_rings *rings = &ps->source.rings;
	unsigned i;
	int failed;

	ps->epoll_fd =
		(int)psample_syscall(SYS_epoll_create1, (long)PSAMPLE_CLOEXEC);
	if (ps->epoll_fd >= 0)
		ps->timer_fd = (int)psample_syscall(SYS_timerfd_create,
						    (long)PSAMPLE_MONOTONIC,
						    (long)PSAMPLE_CLOEXEC);
	failed = ps->timer_fd < 0 || psample_wait_for(ps, ps->timer_fd, 0);
	for (i = 0; !failed && rings->size && i < rings->count; i++)
		failed = psample_wait_for(ps, rings->ring[i].fd,
					  (uint32_t)EPOLLET);
	if (failed && errno == EMFILE)
		return psample_out_of_files(&ps->source);
	if (failed)
		return psample_say(
			&ps->log, -errno,
			"cannot wait for samples (error %d); the kernel needs CONFIG_EPOLL and CONFIG_TIMERFD",
			errno);
	return ps->log.error;
}

void psample_wait_close(struct psample *ps)
{
	if (ps->epoll_fd >= 0)
		close(ps->epoll_fd);
	if (ps->timer_fd >= 0)
		close(ps->timer_fd);
}

void psample_await(const struct psample *ps, int timeout_ms)
{
	struct epoll_event events[16];

	epoll_wait(ps->epoll_fd, events, PSAMPLE_COUNT(events), timeout_ms);
}

void psample_wake_in(const struct psample *ps, uint64_t delay)
{
	long times[4] = { 0, 0, 0, 0 };

	times[3] = (long)PSAMPLE_MIN(delay, PSAMPLE_SECOND - 1);
#ifdef SYS_timerfd_settime32
	psample_syscall(SYS_timerfd_settime32, (long)ps->timer_fd, 0L, times,
			0L);
#else
	psample_syscall(SYS_timerfd_settime, (long)ps->timer_fd, 0L, times, 0L);
#endif
}

int psample_fd(const struct psample *ps)
{
	return ps->epoll_fd;
}
