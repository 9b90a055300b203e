/*
 * The division of ARM's run-time ABI. For Thumb-2, libgcc unrolls this loop 32
 * times, which is hardly faster.
 */
#include <signal.h>
#include <stdint.h>

#if defined(__thumb2__) && defined(__ARMEL__)
/* The remainder is the upper half of the result. */
uint64_t __aeabi_uidivmod(uint32_t rest, uint32_t divisor)
{
	uint32_t quotient = 0;

	if (!divisor) {
		raise(SIGFPE);
	} else if (rest >= divisor) {
		int shift = __builtin_clz(divisor) - __builtin_clz(rest);

		divisor <<= shift;
		for (uint32_t bit = 1u << shift; bit; bit /= 2, divisor /= 2) {
			if (rest >= divisor) {
				rest -= divisor;
				quotient |= bit;
			}
		}
	}
	return (uint64_t)rest << 32 | quotient;
}

uint32_t __aeabi_uidiv(uint32_t dividend, uint32_t divisor)
{
	return (uint32_t)__aeabi_uidivmod(dividend, divisor);
}
#endif
