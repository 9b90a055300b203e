/*
 * Known work for emulated boards, with no floating point:
 *
 *	chores spin MS		burns CPU time; prints the milliseconds used
 *	chores hog MS		the same, at real-time priority 10
 *	chores cycle MS		early() for a quarter of each ms, else late()
 *	chores pages COUNT	takes that many page faults in touch_pages()
 *	chores threads		two endless threads; prints the second's ID
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile int forever = 1;

static long cpu_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1000L + now.tv_nsec / 1000000;
}

KEEP static void inner(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

KEEP static int outer(long milliseconds)
{
	while (cpu_milliseconds() < milliseconds)
		inner();
	printf("%ld\n", cpu_milliseconds());
	return 0;
}

static int hog(long milliseconds)
{
	struct sched_param priority = { .sched_priority = 10 };

	return pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority) ||
	       outer(milliseconds);
}

/* Their lengths vary, or under a steady clock they would keep step too. */
KEEP static void early(int length)
{
	for (volatile int i = 0; i < length; i++)
		;
}

KEEP static void late(int length)
{
	for (volatile int i = 0; i < length; i++)
		;
}

static int cycle(long milliseconds)
{
	struct timespec now;

	while (cpu_milliseconds() < milliseconds) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		/*
		 * The second quarter; the kernel's tick takes from the first.
		 */
		if (now.tv_nsec % 1000000 / 250000 == 1)
			early(rand() % 1000);
		else
			late(rand() % 1000);
	}
	return 0;
}

KEEP static void touch_pages(volatile char *memory, long count, long size)
{
	while (count--)
		memory[count * size] = 1;
}

static int pages(long count)
{
	long size = sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, count * size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return 1;
	madvise(memory, count * size, MADV_NOHUGEPAGE);
	touch_pages(memory, count, size);
	return 0;
}

KEEP static void *second_thread(void *unused)
{
	printf("%ld\n", (long)syscall(SYS_gettid));
	fflush(stdout);
	while (forever)
		;
	return unused;
}

KEEP static int first_thread(void)
{
	pthread_t second;

	if (pthread_create(&second, NULL, second_thread, NULL))
		return 1;
	while (forever)
		;
	return 0;
}

int main(int argc, char **argv)
{
	long amount = argc > 2 ? atol(argv[2]) : 0;
	const char *chore = argc > 1 ? argv[1] : "";

	if (!strcmp(chore, "spin"))
		exit(outer(amount));
	if (!strcmp(chore, "hog"))
		exit(hog(amount));
	if (!strcmp(chore, "cycle"))
		exit(cycle(amount));
	if (!strcmp(chore, "pages"))
		exit(pages(amount));
	if (!strcmp(chore, "threads"))
		exit(first_thread());
	return 2;
}
