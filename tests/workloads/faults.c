/*
 * Shares that differ by event. Of the page faults, storm() takes 90% and
 * drizzle() 10%; drizzle() then works on until it has had most of the time.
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
static inline __attribute__((always_inline)) void touch(long pages, int pause)
{
	long page = getpagesize();
	volatile char *bytes = mmap(NULL, pages * page, PROT_READ,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)bytes, pages * page, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++) {
		(void)bytes[i * page];
		for (volatile int turn = 0; turn < pause; turn++)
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
	touch(PAGES / 10, 60000);
}

int main(void)
{
	double in_storm = 0, in_drizzle = 0;

	for (int i = 0; i < ROUNDS; i++) {
		double start = seconds(), middle;

		storm();
		middle = seconds();
		drizzle();
		in_storm += middle - start;
		in_drizzle += seconds() - middle;
	}
	printf("%f %f\n", in_storm, in_drizzle);
}
