/*
 * musl's memcpy() for ARM spends 1.5 KiB on bytes that are not aligned alike.
 * psample's long copies are aligned, and ARMv5's build is the shortest of room.
 */
#include <stdint.h>
#include <string.h>

#if defined(__arm__) && __ARM_ARCH < 6
/* The compiler copies one with a few ldm and stm. */
struct __attribute__((may_alias)) burst {
	uint32_t words[8];
};

struct __attribute__((may_alias)) word {
	uint32_t value;
};

void *memcpy(void *restrict start, const void *restrict source, size_t size)
{
	const char *from = source;
	char *to = start;

	if (!(((uintptr_t)to | (uintptr_t)from) % 4)) {
		for (; size >= 32; size -= 32, to += 32, from += 32)
			*(struct burst *)to = *(const struct burst *)from;
		for (; size >= 4; size -= 4, to += 4, from += 4)
			*(struct word *)to = *(const struct word *)from;
	}
	while (size--)
		*to++ = *from++;
	return start;
}
#endif
