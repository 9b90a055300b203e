/*
 * Usage: gaps KIB SECONDS
 *
 * Watches the clock under that much stack, and prints the median length of the
 * gaps in microseconds. Sampled fast enough, that is what one sample costs it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	static unsigned gaps[10000]; /* by tenths of a microsecond */
	size_t size = argc == 3 ? strtoul(argv[1], NULL, 10) * 1024 : 0;
	unsigned count = 0, median = 0;
	long long last = now(), end;
	char stack[size + 1];

	if (argc != 3)
		return 2;
	memset(stack, 1, sizeof(stack));
	__asm__ volatile("" : : "r"(stack) : "memory");
	for (end = last + strtol(argv[2], NULL, 10) * 1000000000; last < end;) {
		long long gap = now() - last;

		last += gap;
		if (gap >= 1000 && gap < 1000000) {
			gaps[gap / 100]++;
			count++;
		}
	}
	for (unsigned below = 0; (below += gaps[median]) < count / 2;)
		median++;
	printf("%u.%u\n", median / 10, median % 10);
	return 0;
}
