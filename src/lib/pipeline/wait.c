#include "wait.h"

#include <sys/epoll.h>

enum {
	PSAMPLE_FREE,
	PSAMPLE_HELD,
	PSAMPLE_WANTED,
	PSAMPLE_FUTEX_WAIT = 128,
	PSAMPLE_FUTEX_WAKE = 129,
	PSAMPLE_CANCEL_DISABLE = 1
};

/* Older C libraries keep this in libpthread, which a program may go without. */
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ < 234
#define PSAMPLE_IF_THREADED __attribute__((weak))
#else
#define PSAMPLE_IF_THREADED
#endif
extern PSAMPLE_IF_THREADED int
psample_setcancelstate(int state, int *old) __asm__("pthread_setcancelstate");

static int psample_set_cancel_state(int state)
{
	int (*set)(int, int *) = psample_setcancelstate;

	if (set)
		set(state, &state);
	return state;
}

static void psample_futex(int *word, long operation, long value)
{
	if (psample_syscall(SYS_futex, word, operation, value, 0L) < 0 &&
	    errno == ENOSYS)
		psample_syscall(PSAMPLE_FUTEX_TIME64, word, operation, value,
				0L);
}

/* A futex, so that a program without threads needs no thread library. */
void psample_lock(struct psample_mutex *mutex)
{
	int state = PSAMPLE_HELD, cancel_state;

	if (!PSAMPLE_EMBEDDED)
		return;
	cancel_state = psample_set_cancel_state(PSAMPLE_CANCEL_DISABLE);
	while (__atomic_exchange_n(&mutex->state, state, __ATOMIC_ACQUIRE)) {
		if (state == PSAMPLE_WANTED)
			psample_futex(&mutex->state, PSAMPLE_FUTEX_WAIT,
				      PSAMPLE_WANTED);
		state = PSAMPLE_WANTED;
	}
	mutex->cancel_state = cancel_state;
}

int psample_unlock(struct psample_mutex *mutex, int result)
{
	int cancel_state = mutex->cancel_state;

	if (!PSAMPLE_EMBEDDED)
		return result;
	if (__atomic_exchange_n(&mutex->state, PSAMPLE_FREE,
				__ATOMIC_RELEASE) == PSAMPLE_WANTED)
		psample_futex(&mutex->state, PSAMPLE_FUTEX_WAKE, 1);
	psample_set_cancel_state(cancel_state);
	return result;
}

int psample_waiter_open(struct psample_waiter *waiter,
			const struct psample_source *source)
{
	struct epoll_event event = { (uint32_t)EPOLLIN, { NULL } };
	unsigned i = 0;
	int fd;

	waiter->epoll_fd =
		(int)psample_syscall(SYS_epoll_create1, (long)PSAMPLE_CLOEXEC);
	if (waiter->epoll_fd >= 0)
		waiter->timer_fd = (int)psample_syscall(SYS_timerfd_create,
							(long)PSAMPLE_MONOTONIC,
							(long)PSAMPLE_CLOEXEC);
	for (fd = waiter->timer_fd; fd >= 0; fd = source->fd(source, i++)) {
		if (epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd, &event))
			return -errno;
		/* Once its opener's thread exits, a ring is ready for ever. */
		event.events |= (uint32_t)EPOLLET;
	}
	return i ? 0 : -errno;
}

void psample_waiter_close(const struct psample_waiter *waiter)
{
	close(waiter->epoll_fd);
	close(waiter->timer_fd);
}

void psample_await(const struct psample_waiter *waiter, int timeout_ms)
{
	struct epoll_event events[16];

	epoll_wait(waiter->epoll_fd, events, PSAMPLE_COUNT(events), timeout_ms);
}

void psample_wake_in(const struct psample_waiter *waiter, uint64_t delay)
{
	long narrow[4] = { 0, 0, 0,
			   (long)PSAMPLE_MIN(delay, PSAMPLE_SECOND - 1) };
	int64_t wide[4] = { 0, 0, 0, narrow[3] };

	if (psample_syscall(PSAMPLE_TIMERFD_SETTIME, (long)waiter->timer_fd, 0L,
			    narrow, 0L) &&
	    errno == ENOSYS)
		psample_syscall(PSAMPLE_TIMERFD_SETTIME64,
				(long)waiter->timer_fd, 0L, wide, 0L);
}
