/*
 * mix PHASE...: work whose true shares are known. It prints each function's
 * nanoseconds and page faults, and last those of the whole run.
 *
 * A phase is "wait", which prints a line and reads a byte, or
 * FUNCTION,WHERE,COUNT,MICROSECONDS,FAULTS: that many jobs in a function from
 * "a" to "d". They run here (h), in a thread each (t), in a process each (p),
 * or in threads all at once (c).
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum {
	NR_FUNCTIONS = 4,
	MAX_THREADS = 16
};

static struct cost {
	long long ns, faults;
} * costs;

static struct {
	char function, where;
	long count, microseconds, faults;
} phase;

static long long thread_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline __attribute__((always_inline)) void *job(struct cost *cost)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long long began, spent;

	for (long i = 0; i < phase.faults; i++) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
	munmap(page, 1);
	for (began = thread_ns();
	     (spent = thread_ns() - began) < phase.microseconds * 1000;)
		for (volatile int i = 0; i < 40000; i++)
			;
	__atomic_add_fetch(&cost->ns, spent, __ATOMIC_RELAXED);
	__atomic_add_fetch(&cost->faults, phase.faults, __ATOMIC_RELAXED);
	return NULL;
}

KEEP static void *work_a(void *cost)
{
	return job(cost);
}

KEEP static void *work_b(void *cost)
{
	return job(cost);
}

KEEP static void *work_c(void *cost)
{
	return job(cost);
}

KEEP static void *work_d(void *cost)
{
	return job(cost);
}

static void run_phase(void)
{
	static void *(*const functions[])(void *) = { work_a, work_b, work_c,
						      work_d };
	void *(*function)(void *) = functions[phase.function - 'a'];
	struct cost *cost = &costs[phase.function - 'a'];
	pthread_t threads[MAX_THREADS];
	int running = 0;

	for (long i = 0; i < phase.count; i++) {
		if (phase.where == 'h')
			function(cost);
		else if (phase.where != 'p')
			pthread_create(&threads[running++], NULL, function,
				       cost);
		else if (!fork())
			_exit(function(cost) != NULL);
		else
			wait(NULL);
		if (phase.where == 't' || running == MAX_THREADS ||
		    i + 1 == phase.count)
			while (running)
				pthread_join(threads[--running], NULL);
	}
}

static struct cost cost_so_far(void)
{
	struct cost sum = { 0, 0 };
	struct rusage usage;

	for (int i = 0; i < 2; i++) {
		getrusage(i ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
		sum.ns += (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) *
				  1000000000LL +
			  (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) *
				  1000LL;
		sum.faults += usage.ru_minflt + usage.ru_majflt;
	}
	return sum;
}

int main(int argc, char **argv)
{
	struct cost before = cost_so_far(), after;

	costs = mmap(NULL, NR_FUNCTIONS * sizeof(*costs),
		     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "wait")) {
			puts("ready");
			fflush(stdout);
			getchar();
		} else if (sscanf(argv[i], "%c,%c,%ld,%ld,%ld", &phase.function,
				  &phase.where, &phase.count,
				  &phase.microseconds, &phase.faults) == 5) {
			run_phase();
		} else {
			return 2;
		}
	}
	after = cost_so_far();
	for (int i = 0; i < NR_FUNCTIONS; i++)
		printf("work_%c %lld %lld\n", 'a' + i, costs[i].ns,
		       costs[i].faults);
	printf("all %lld %lld\n", after.ns - before.ns,
	       after.faults - before.faults);
	return 0;
}
