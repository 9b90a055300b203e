/*
 * A small program to profile: it counts primes in a slow way and a quick one.
 */
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noinline))

enum {
	LIMIT = 4000000
};

static char composite[LIMIT];

KEEP static int is_prime(unsigned number)
{
	for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return 0;
	return 1;
}

KEEP static unsigned count_by_division(void)
{
	unsigned count = 0;

	for (unsigned number = 2; number < LIMIT; number++)
		count += (unsigned)is_prime(number);
	return count;
}

KEEP static unsigned count_by_sieve(void)
{
	unsigned count = 0;

	memset(composite, 0, sizeof(composite));
	for (unsigned number = 2; number < LIMIT; number++) {
		if (composite[number])
			continue;
		count++;
		for (unsigned next = 2 * number; next < LIMIT; next += number)
			composite[next] = 1;
	}
	return count;
}

int main(void)
{
	printf("%u primes by division\n", count_by_division());
	printf("%u primes by sieve\n", count_by_sieve());
	return 0;
}
