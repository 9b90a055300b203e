/*
 * switcher busy: fixed work beside a thread that wakes every 2 ms, which on one
 * CPU makes 1,000 switches a second. switcher loop: an endless 1 ms loop, which
 * stalls for 20 ms once a second. switcher spans: prints the nanoseconds of a
 * span's two calls, and of two readings of the clock.
 */
#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

#include <pthread.h>
#include <time.h>

static __attribute__((noinline)) void work(long rounds)
{
	for (volatile long i = 0; i < rounds; i++)
		;
}

static void tick(int count, long period, long rounds)
{
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	while (count--) {
		due.tv_nsec += period;
		due.tv_sec += due.tv_nsec / 1000000000;
		due.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		work(rounds);
	}
}

static void *tick_for_ever(void *unused)
{
	tick(INT32_MAX, 2000000, 100);
	return unused;
}

static int time_spans(void)
{
	const struct psample_config config = { .frequency = 1 };
	uint64_t times[3];
	struct psample *ps;

	if (psample_open(&ps, &config) || psample_start(ps))
		return 1;
	times[0] = psample_now(PSAMPLE_MONOTONIC);
	for (int i = 0; i < 1000; i++)
		if (psample_begin(ps, "frame") || psample_end(ps))
			return 1;
	times[1] = psample_now(PSAMPLE_MONOTONIC);
	for (int i = 0; i < 2000; i++)
		times[2] = psample_now(PSAMPLE_MONOTONIC);
	printf("%d %d\n", (int)(times[1] - times[0]) / 1000,
	       (int)(times[2] - times[1]) / 1000);
	psample_close(ps);
	return 0;
}

int main(int argc, char **argv)
{
	pthread_t ticker;

	if (argc != 2 || !strcmp(argv[1], "spans"))
		return time_spans();
	while (!strcmp(argv[1], "loop")) {
		tick(1000, 1000000, 14000);
		usleep(20000);
	}
	if (!pthread_create(&ticker, NULL, tick_for_ever, NULL))
		work(350000000);
	return 0;
}
