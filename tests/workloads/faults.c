/*
 * Shares that differ by event. Of the page faults, storm() takes 90% and
 * drizzle() 10%; but drizzle() pauses after each, and has most of the time.
 * It prints the CPU seconds of each.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
	ROUNDS = 5,
	PAGES = 20000
};

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* Reading maps the page of zeros, so it takes a fault and no memory. */
static inline __attribute__((always_inline)) void touch(long pages, double each)
{
	long page = getpagesize();
	double start = seconds();
	volatile char *bytes = mmap(NULL, pages * page, PROT_READ,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)bytes, pages * page, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++) {
		(void)bytes[i * page];
		while (each && seconds() < start + each * i)
			for (volatile int turn = 0; turn < 10000; turn++)
				;
	}
	munmap((void *)bytes, pages * page);
}

__attribute__((noinline)) void storm(void)
{
	touch(PAGES * 9 / 10, 0);
}

__attribute__((noinline)) void drizzle(void)
{
	touch(PAGES / 10, 100e-6);
}

int main(void)
{
	double in_storm = 0, in_drizzle = 0;

	for (int i = 0; i < ROUNDS; i++) {
		double start = seconds(), middle;

		/* First, since a storm leaves the kernel's period long. */
		drizzle();
		middle = seconds();
		storm();
		in_drizzle += middle - start;
		in_storm += seconds() - middle;
	}
	printf("%f %f\n", in_storm, in_drizzle);
}
