/*
 * musl's memcpy() and memmove() for ARM spend most of their code on bytes that
 * are not aligned alike. psample's long copies are aligned.
 */
#include <stdint.h>
#include <string.h>

#ifdef __arm__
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

/* The long moves are those that make room in an array. */
void *memmove(void *start, const void *source, size_t size)
{
	const char *from = source;
	char *to = start;

	if (to < from) {
		while (size--)
			*to++ = *from++;
		return start;
	}
	if (!(((uintptr_t)to | (uintptr_t)from | size) % 4))
		for (; size; size -= 4)
			*(struct word *)(to + size - 4) =
				*(const struct word *)(from + size - 4);
	while (size--)
		to[size] = from[size];
	return start;
}
#endif
