/*
 * waiter SECONDS: sleeps three quarters of the time in rest() and computes for
 * one in work(), beside a thread that only sleeps. Prints the time in each,
 * and then that of rest() without its waits for a CPU.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
	REST_US = 30000
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) double rest(void)
{
	double began = now();

	usleep(REST_US);
	return now() - began;
}

__attribute__((noinline)) double work(void)
{
	double began = now();

	while (now() < began + 0.01)
		for (volatile int i = 0; i < 10000; i++)
			;
	return now() - began;
}

__attribute__((noinline)) void *hibernate(void *unused)
{
	pthread_setname_np(pthread_self(), "bear");
	while (sleep(1000))
		;
	return unused;
}

int main(int argc, char **argv)
{
	double rested = 0, worked = 0, slept = 0;
	pthread_t bear;

	pthread_create(&bear, NULL, hibernate, NULL);
	while (rested + worked < atof(argv[argc - 1])) {
		rested += rest();
		worked += work();
		slept += REST_US / 1e6;
	}
	printf("%.4f %.4f %.4f\n", rested, worked, slept);
	return 0;
}
