/*
 * Replaces its text with a copy in anonymous memory, as programs do to get huge
 * pages. It says so, and then spins for that many milliseconds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

extern char _init[], etext[];

static __attribute__((noinline)) void spin(long milliseconds)
{
	while (clock() / (CLOCKS_PER_SEC / 1000) < milliseconds)
		for (volatile int i = 0; i < 1000000; i++)
			;
}

int main(int argc, char **argv)
{
	char *text = _init - (uintptr_t)_init % 4096;
	size_t size = (size_t)(etext - text);
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED ||
	    mremap(memcpy(copy, text, size), size, size,
		   MREMAP_MAYMOVE | MREMAP_FIXED, text) != text ||
	    mprotect(text, size, PROT_READ | PROT_EXEC))
		return 1;
	puts("moved");
	fflush(stdout);
	spin(strtol(argv[argc - 1], NULL, 10));
	return 0;
}
