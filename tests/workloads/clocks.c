/*
 * Reads the clock, through a PLT stub and the vDSO. A timer seldom hits a stub,
 * so with an argument it makes the stub take a page fault.
 */
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

extern char _init[]; /* which lies just before the stubs */

__attribute__((aligned(4096))) int main(int argc, char **argv)
{
	struct timespec now;

	(void)argv;
	do {
		if (argc > 1)
			madvise(_init - (uintptr_t)_init % 4096, 4096,
				MADV_DONTNEED);
		for (int i = 0; i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (clock() < CLOCKS_PER_SEC / 5);
	return 0;
}
