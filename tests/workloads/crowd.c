/*
 * Crowds of threads, processes and mappings. Each kind prints a line when it
 * is ready, and those that end print the CPU seconds that they used.
 *
 *   threads N       N busy threads; each byte of input adds one
 *   births          short threads without pause; each takes ten page faults
 *   idle N          N threads that wake now and then
 *   orphan          a busy thread whose leader has exited
 *   churn           forks and maps without pause
 *   brief N US      N processes in turn, each busy for US microseconds
 *   maps N SECONDS  N executable mappings, then busy in the last of them
 *   as PID COMMAND  runs COMMAND with that pid
 *   paths SECONDS   ever new stacks
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static double seconds_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

KEEP void burn(double seconds)
{
	double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + seconds;

	while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void *busy(void *micros)
{
	burn(micros ? (long)micros / 1e6 : 1e9);
	return NULL;
}

static void *doze(void *unused)
{
	for (;;) {
		usleep(1000000 + rand() % 900000);
		burn(0.0001);
	}
	return unused;
}

static pthread_t spawn(void *(*run)(void *), long argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	if (pthread_create(&thread, &small, run, (void *)argument))
		abort();
	return thread;
}

static void take_page_faults(int count)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (count--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
	munmap(page, 1);
}

/* Lives long enough to be found by a second scan, and to be sampled twice. */
static void *late_comer(void *unused)
{
	pthread_detach(pthread_self());
	usleep(300000);
	take_page_faults(10);
	usleep(300000);
	return unused;
}

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void *map_code(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = open("/proc/self/exe", O_RDONLY);
	return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
}

static void brief(long micros)
{
	if (!fork()) {
		munmap(map_code(), 4096);
		burn(micros / 1e6);
		_exit(0);
	}
	wait(NULL);
}

static void run_as(pid_t pid, char **command)
{
	uint64_t how[10] = { [4] = SIGCHLD, [8] = (uintptr_t)&pid, [9] = 1 };

	if (!syscall(SYS_clone3, how, sizeof(how)))
		_exit(execv(command[0], command));
	wait(NULL);
}

KEEP int left(unsigned path);
KEEP int right(unsigned path);

KEEP int left(unsigned path)
{
	for (volatile int i = 0; path == 1 && i < 2000; i++)
		;
	return path == 1 ? 0 : (path & 1 ? left : right)(path / 2) + 1;
}

KEEP int right(unsigned path)
{
	return path == 1 ? 0 : (path & 1 ? left : right)(path / 2) + 2;
}

int main(int argc, char **argv)
{
	const char *kind = argv[1];
	long count = argc > 2 ? atol(argv[2]) : 0;
	struct rusage children;

	if (!strcmp(kind, "threads") || !strcmp(kind, "idle")) {
		while (count--)
			spawn(*kind == 't' ? busy : doze, 0);
		ready();
		while (getchar() != EOF)
			spawn(busy, 0);
	} else if (!strcmp(kind, "births")) {
		for (ready();; usleep(1000))
			spawn(late_comer, 0);
	} else if (!strcmp(kind, "orphan")) {
		spawn(busy, 0);
		ready();
		pthread_exit(NULL);
	} else if (!strcmp(kind, "churn")) {
		for (ready();;)
			brief(0);
	} else if (!strcmp(kind, "brief")) {
		while (count--)
			brief(atol(argv[3]));
	} else if (!strcmp(kind, "as")) {
		run_as((pid_t)count, argv + 3);
	} else if (!strcmp(kind, "maps")) {
		while (count--)
			map_code();
		ready();
		burn(atof(argv[3]));
	} else {
		while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < atof(argv[2]))
			for (int i = 0; i < 100; i++)
				left((unsigned)rand() | 3u << 30);
	}
	getrusage(RUSAGE_CHILDREN, &children);
	printf("%.4f\n",
	       seconds_of(CLOCK_PROCESS_CPUTIME_ID) + children.ru_utime.tv_sec +
		       children.ru_stime.tv_sec +
		       (children.ru_utime.tv_usec + children.ru_stime.tv_usec) /
			       1e6);
	return 0;
}
