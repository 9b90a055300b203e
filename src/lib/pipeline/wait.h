/* Waiting for records, for the time and for other threads, with no signals. */
#ifndef PSAMPLE_PIPELINE_WAIT_H
#define PSAMPLE_PIPELINE_WAIT_H

#include "stage.h"

struct psample_mutex {
	int state;
	int cancel_state; /* its holder's, to be restored */
};

/* A thread that holds it cannot be cancelled, in a callback either. */
void psample_lock(struct psample_mutex *mutex);

/* Returns @result. */
int psample_unlock(struct psample_mutex *mutex, int result);

struct psample_waiter {
	int epoll_fd, timer_fd;
};

/* Returns 0 or -errno; close it either way. */
int psample_waiter_open(struct psample_waiter *waiter,
			const struct psample_source *source);
void psample_waiter_close(const struct psample_waiter *waiter);
void psample_await(const struct psample_waiter *waiter, int timeout_ms);

/* Makes the descriptor readable after that many nanoseconds; 0 means never. */
void psample_wake_in(const struct psample_waiter *waiter, uint64_t delay);

#endif
