/* A program with a function of each kind, for the tests of names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef STEP
#define STEP 3
#endif

unsigned exported(unsigned value);

static volatile unsigned sink;

static inline __attribute__((always_inline)) void mix(unsigned value)
{
	sink = sink * value + STEP; /* the inlined line */
}

static __attribute__((noinline)) void hidden(unsigned rounds)
{
	while (rounds--)
		mix(rounds); /* the calling line */
}

__attribute__((noinline)) unsigned exported(unsigned value)
{
	hidden(value);
	return sink;
}

int main(int argc, char **argv)
{
	const char *text = argv[argc - 1];

	exported((unsigned)strtoul(text, NULL, 10) + (unsigned)strlen(text));
	return puts(text) < 0;
}
