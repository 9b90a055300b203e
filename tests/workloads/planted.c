/*
 * planted ROUNDS KIND...: a 10 ms loop that stalls once in each of those ways,
 * every 20 cycles, and starts over ROUNDS times. It logs each stall as
 * "KIND START MS". The kinds are lock, burst, rival, late, faults and fsync;
 * deadlock and livelock never end.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noclone))
#define MS 1000000LL
#define STALL (45 * MS)

static pthread_mutex_t settings = PTHREAD_MUTEX_INITIALIZER;
static sem_t reload_wanted, never_posted;
static int to_rival[2];
static volatile unsigned long work;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static NAMED void spin(long long length)
{
	for (long long end = now() + length; now() < end;)
		for (int i = 0; i < 2000; i++)
			work++;
}

static void pause_for(long long length)
{
	nanosleep(&(struct timespec){ 0, (long)length }, NULL);
}

/* musl does not pass this call on. Without root, it goes on as it was. */
static void set_priority(int priority)
{
	syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &priority);
}

static NAMED void flush_config(void)
{
	pause_for(STALL + 8 * MS);
	work++;
}

static void *serve_config(void *unused)
{
	prctl(PR_SET_NAME, "config");
	while (!sem_wait(&reload_wanted)) {
		pthread_mutex_lock(&settings);
		flush_config();
		pthread_mutex_unlock(&settings);
	}
	return unused;
}

/* A process that takes the CPU, as soon as it is told or a little later. */
static void be_rival(void)
{
	char delay;

	prctl(PR_SET_NAME, "rival");
	set_priority(20);
	close(to_rival[1]);
	while (read(to_rival[0], &delay, 1) == 1) {
		if (delay)
			pause_for(delay * MS);
		spin(STALL);
	}
	_exit(0);
}

static NAMED void call_rival(char delay)
{
	work += (unsigned long)write(to_rival[1], &delay, 1);
}

static NAMED void read_setpoint(void)
{
	pthread_mutex_lock(&settings);
	pthread_mutex_unlock(&settings);
	work++;
}

static NAMED void crunch(void)
{
	spin(STALL);
	work++;
}

static NAMED void touch_pages(void)
{
	enum {
		SIZE = 256 << 10
	};

	for (long long end = now() + STALL; now() < end;) {
		volatile char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		for (int at = 0; at < SIZE; at += 4096)
			pages[at] = 1;
		munmap((void *)pages, SIZE);
	}
}

static NAMED void save_log(void)
{
	static char block[4096];
	int fd = open("planted.log", O_WRONLY | O_CREAT, 0600);

	for (long long end = now() + STALL; now() < end;)
		if (write(fd, block, sizeof(block)) < 0 || fsync(fd))
			exit(1);
	close(fd);
}

static NAMED void step(const char *kind)
{
	read_setpoint();
	if (!strcmp(kind, "burst"))
		crunch();
	else if (!strcmp(kind, "rival"))
		call_rival(0);
	else if (!strcmp(kind, "faults"))
		touch_pages();
	else if (!strcmp(kind, "fsync"))
		save_log();
	else if (!strcmp(kind, "deadlock"))
		sem_wait(&never_posted);
	else if (!strcmp(kind, "livelock"))
		spin(3600000 * MS);
	spin(2 * MS);
	work++;
}

/* The last cycle but five stalls. It is timed from when it was due. */
static NAMED void run_cycles(const char *kind)
{
	long long start = 0, end = 0;

	for (volatile int left = 20; left; left--) {
		long long due = now() + 8 * MS;

		if (left == 6 && !strcmp(kind, "lock"))
			sem_post(&reload_wanted);
		if (left == 6 && !strcmp(kind, "late"))
			call_rival(4);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due / (1000 * MS),
						    due % (1000 * MS) },
				NULL);
		step(left == 6 ? kind : "");
		if (left == 6) {
			start = due;
			end = now();
		}
	}
	printf("%s %lld.%06lld %lld.%03lld\n", kind, start / (1000 * MS),
	       start / 1000 % 1000000, (end - start) / MS,
	       (end - start) / 1000 % 1000);
}

int main(int argc, char **argv)
{
	pthread_t config;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (argc < 3 || sched_setaffinity(0, sizeof(one), &one) ||
	    pipe(to_rival))
		return 2;
	if (!fork())
		be_rival();
	prctl(PR_SET_NAME, "control");
	set_priority(10);
	sem_init(&reload_wanted, 0, 0);
	sem_init(&never_posted, 0, 0);
	pthread_create(&config, NULL, serve_config, NULL);
	for (int round = atoi(argv[1]); round; round--)
		for (int i = 2; i < argc; i++)
			run_cycles(argv[i]);
	close(to_rival[1]);
	return wait(NULL) < 0;
}
