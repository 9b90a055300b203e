/*
 * Work that a careless tracer would disturb or miscount. MS is CPU time, and
 * each prints the milliseconds that it used, and then any figure of its own.
 *
 *	traced threads MS	light() and heavy(), 1 to 3; a sleeper's wakeups
 *	traced bursts MS	light() for 2 ms in every 10
 *	traced polls MS		epoll_wait() and nanosleep(); how many failed
 *	traced signals MS	a stream of signals; how many were lost
 *	traced execs COUNT	a busy thread among others runs the program anew
 *	traced plugin MS LIB...	heavy() in each library in turn
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static char **arguments;
static long amount;
static volatile long nr_received, done;

static long milliseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000L + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void burn(long ms)
{
	long end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + ms;

	while (milliseconds(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 100000; i++)
			;
}

KEEP void light(long ms)
{
	burn(ms);
}

KEEP void heavy(long ms)
{
	burn(ms);
}

static int is_over(void)
{
	return milliseconds(CLOCK_PROCESS_CPUTIME_ID) >= amount;
}

static void *run_heavy(void *unused)
{
	heavy(amount * 3 / 4);
	done = 1;
	return unused;
}

static void *sleep_on(void *wakeups)
{
	struct rusage before, after;
	char byte;

	getrusage(RUSAGE_THREAD, &before);
	if (read((int)*(long *)wakeups, &byte, 1) < 0)
		abort();
	getrusage(RUSAGE_THREAD, &after);
	*(long *)wakeups = after.ru_nvcsw - before.ru_nvcsw;
	return NULL;
}

static long threads(void)
{
	pthread_t worker, sleeper;
	long wakeups;
	int ends[2];

	if (pipe(ends))
		abort();
	wakeups = ends[0];
	pthread_create(&sleeper, NULL, sleep_on, &wakeups);
	pthread_create(&worker, NULL, run_heavy, NULL);
	light(amount / 4);
	pthread_join(worker, NULL);
	close(ends[1]);
	pthread_join(sleeper, NULL);
	return wakeups;
}

static long bursts(void)
{
	while (!is_over()) {
		light(2);
		usleep(8000);
	}
	return 0;
}

/* Wakes whoever polls @event, with nothing left for it to find. */
static void *tease(void *event)
{
	eventfd_t value;

	while (!done) {
		eventfd_write(*(int *)event, 1);
		eventfd_read(*(int *)event, &value);
		light(1);
	}
	return NULL;
}

/* Runnable inside a call is where a stop does harm, even with one CPU. */
static long polls(void)
{
	struct epoll_event ready = { .events = EPOLLIN };
	int poller = epoll_create1(0), event = eventfd(0, 0);
	struct sched_param none = { 0 };
	long failures = 0;
	pthread_t teaser;

	epoll_ctl(poller, EPOLL_CTL_ADD, event, &ready);
	pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
	pthread_create(&teaser, NULL, tease, &event);
	while (!is_over()) {
		heavy(2);
		failures += epoll_wait(poller, &ready, 1, 10) < 0;
		failures += usleep(1) != 0;
	}
	done = 1;
	pthread_join(teaser, NULL);
	return failures;
}

static void receive(int signal)
{
	(void)signal;
	nr_received++;
}

static long signals(void)
{
	long sent = 0;

	signal(SIGRTMIN, receive);
	while (!is_over())
		sent += !kill(getpid(), SIGRTMIN);
	return sent - nr_received;
}

static void *spin(void *unused)
{
	while (!done)
		;
	return unused;
}

static void *execute(void *unused)
{
	char left[24];

	light(1);
	snprintf(left, sizeof(left), "%ld", amount - 1);
	execlp(arguments[0], arguments[0], "execs", left, NULL);
	abort();
	return unused;
}

static long execs(void)
{
	pthread_t thread;

	if (!amount)
		return 0;
	pthread_create(&thread, NULL, spin, NULL);
	pthread_create(&thread, NULL, execute, NULL);
	spin(NULL);
	return 1;
}

static long plugin(void)
{
#ifndef STATIC
	for (char **path = arguments + 3; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		((void (*)(long))dlsym(library, "heavy"))(amount);
		dlclose(library);
	}
#endif
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*run)(void);
	} modes[] = { { "threads", threads }, { "bursts", bursts },
		      { "polls", polls },     { "signals", signals },
		      { "execs", execs },     { "plugin", plugin } };

	arguments = argv;
	for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(*modes);
	     i++) {
		long figure;

		if (strcmp(argv[1], modes[i].name))
			continue;
		amount = atol(argv[2]);
		figure = modes[i].run();
		printf("%ld %ld\n", milliseconds(CLOCK_PROCESS_CPUTIME_ID),
		       figure);
		return 0;
	}
	return 2;
}
