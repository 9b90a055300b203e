/* Divides numbers of every length; exits with 1 if a result is wrong. */
#include <stdint.h>

static int divides(volatile uint32_t dividend, volatile uint32_t divisor)
{
	uint32_t quotient = dividend / divisor, rest = dividend % divisor;

	return rest < divisor &&
	       (uint64_t)quotient * divisor + rest == dividend;
}

int main(void)
{
	uint32_t a = UINT32_MAX, b = UINT32_MAX;

	for (unsigned i = 0; i < 100 * 32 * 32; i++) {
		uint32_t dividend = a >> i % 32, divisor = b >> i / 32 % 32;

		if (divisor && !divides(dividend, divisor))
			return 1;
		/* The first round has the largest number of each length. */
		if (i >= 32 * 32) {
			a = b * 1664525 + 1013904223;
			b = a * 1664525 + 1013904223;
		}
	}
	return 0;
}
