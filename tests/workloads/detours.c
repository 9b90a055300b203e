/*
 * Usage: detours MILLISECONDS DETOUR...
 *
 * Spends that much CPU time in each detour: the places where stacks get lost.
 * The function in_DETOUR is on the stack meanwhile.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static void

static volatile unsigned sink;
static volatile int rounds = 20000;

__attribute__((noinline, used)) static unsigned leaf(unsigned x)
{
	for (int i = rounds; i > 0; i--)
		x = x * 1664525 + 1013904223;
	return x;
}

/* Work follows each call, so that none becomes a jump. */
FRAME in_leaf(void)
{
	sink = leaf(sink);
}

FRAME handler(int number)
{
	for (int i = 0; i < 10; i++)
		sink = leaf(sink + (unsigned)number);
}

FRAME info_handler(int number, siginfo_t *info, void *context)
{
	(void)context;
	raise(SIGUSR1);
	sink += (unsigned)(number + info->si_signo);
}

FRAME in_signal(void)
{
	raise(SIGUSR1);
	sink++;
}

FRAME in_nested_signal(void)
{
	raise(SIGUSR2);
	sink++;
}

FRAME in_vdso(void)
{
	struct timespec now;

	for (int i = 0; i < 5000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME in_plt(void)
{
	pthread_mutexattr_t unused = { 0 };

	/* It does nothing, so the stub takes a good part of the time. */
	for (int i = 0; i < 50000; i++)
		pthread_mutexattr_destroy(&unused);
}

FRAME in_syscall(void)
{
	for (int i = 0; i < 500; i++)
		sink += (unsigned)getppid();
}

static int compare(const void *a, const void *b)
{
	return strcmp(a, b) * 2;
}

FRAME in_libc(void)
{
	char words[200][8];

	for (unsigned i = 0; i < 200; i++)
		snprintf(words[i], sizeof(words[i]), "%u",
			 sink++ * 7919 % 9973);
	qsort(words, 200, sizeof(words[0]), compare);
}

FRAME in_large_frame(void)
{
	volatile char large[40000];

	for (size_t i = 0; i < sizeof(large); i += 1000)
		large[i] = 1;
	sink = leaf(sink) + (unsigned)large[0];
}

FRAME in_sparse_frame(void)
{
	volatile char sparse[24000];

	sparse[0] = 1;
	sink = leaf(sink) + (unsigned)sparse[0];
}

static const struct {
	const char *name;
	void (*run)(void);
} detours[] = { { "leaf", in_leaf },
		{ "signal", in_signal },
		{ "nested_signal", in_nested_signal },
		{ "vdso", in_vdso },
		{ "plt", in_plt },
		{ "syscall", in_syscall },
		{ "libc", in_libc },
		{ "sparse_frame", in_sparse_frame },
		{ "large_frame", in_large_frame } };

static long milliseconds;

static long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (long)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

FRAME repeat(void (*run)(void))
{
	for (long end = cpu_time() + milliseconds; cpu_time() < end;)
		run();
}

static void *in_thread(void *result)
{
	repeat(in_leaf);
	return result;
}

int main(int argc, char **argv)
{
	struct sigaction plain = { .sa_handler = handler };
	struct sigaction info = { .sa_sigaction = info_handler,
				  .sa_flags = SA_SIGINFO };
	pthread_t thread;

	if (argc < 3)
		return 2;
	milliseconds = strtol(argv[1], NULL, 10);
	sigaction(SIGUSR1, &plain, NULL);
	sigaction(SIGUSR2, &info, NULL);
	for (argv += 2; *argv; argv++) {
		for (size_t i = 0; i < sizeof(detours) / sizeof(*detours); i++)
			if (!strcmp(*argv, detours[i].name))
				repeat(detours[i].run);
		if (!strcmp(*argv, "thread") &&
		    !pthread_create(&thread, NULL, in_thread, NULL))
			pthread_join(thread, NULL);
	}
	return 0;
}
