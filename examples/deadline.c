/*
 * A control loop with a flight recorder, in one fixed block of memory. When a
 * cycle is late, it saves what just happened: psample report missed.data
 */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

enum {
	DEADLINE_MS = 300
};

static long cpu_ms(void)
{
	return (long)(clock() / (CLOCKS_PER_SEC / 1000));
}

/* The culprit: it is rarely needed, and then takes far too long. */
__attribute__((noinline)) static void compact_log(void)
{
	for (long end = cpu_ms() + DEADLINE_MS + 100; cpu_ms() < end;)
		for (volatile int i = 0; i < 100000; i++)
			;
}

__attribute__((noinline)) static void control(int cycle)
{
	for (volatile int i = 0; i < 10000; i++)
		;
	if (cycle == 100)
		compact_log();
}

static void *sample(void *ps)
{
	psample_run(ps);
	return NULL;
}

static void tell(void *context, int error, const char *message)
{
	(void)context;
	fprintf(stderr, "%s: %s\n", error ? "error" : "warning", message);
}

static long write_file(void *file, const void *data, size_t size)
{
	return fwrite(data, 1, size, file) == size ? (long)size : -1;
}

static void save(struct psample *ps)
{
	FILE *file = fopen("missed.data", "wb");

	if (!file)
		return;
	if (!psample_save(ps, write_file, file))
		puts("missed a deadline; see missed.data");
	fclose(file);
}

int main(void)
{
	static char block[2 << 20];
	const struct psample_config config = { .stacks = 1,
					       .last_ms = 1000,
					       .block = block,
					       .memory = sizeof(block),
					       .log = tell };
	const struct timespec pause = { 0, 10000000 };
	struct psample *ps;
	pthread_t sampler;

	if (psample_open(&ps, &config) ||
	    pthread_create(&sampler, NULL, sample, ps))
		return 1;
	for (int cycle = 0; cycle < 120; cycle++) {
		long began = cpu_ms();

		control(cycle);
		if (cpu_ms() - began > DEADLINE_MS)
			save(ps);
		nanosleep(&pause, NULL);
	}
	psample_stop(ps);
	pthread_join(sampler, NULL);
	psample_close(ps);
	return 0;
}
