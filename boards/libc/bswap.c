/* Debian's libgcc swaps bytes with instructions that early MIPS32 lacks. */
#include <stdint.h>

#ifdef __mips__
uint32_t __bswapsi2(uint32_t value)
{
	uint32_t swapped = 0;

	for (int i = 0; i < 4; i++, value >>= 8)
		swapped = swapped << 8 | (value & 0xff);
	return swapped;
}
#endif
