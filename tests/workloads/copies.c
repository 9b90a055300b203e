/* Tries memcpy() and memmove() at every alignment; exits with 1 if one errs. */
#include <string.h>

enum {
	ROOM = 160
};

static unsigned char bytes[2 * ROOM];

static int copies(void *(*copy)(void *, const void *, size_t), int to, int from,
		  int size)
{
	for (int i = 0; i < 2 * ROOM; i++)
		bytes[i] = i % 251;
	if (copy(bytes + to, bytes + from, size) != bytes + to)
		return 0;
	for (int i = 0; i < 2 * ROOM; i++)
		if (bytes[i] !=
		    (i >= to && i < to + size ? i - to + from : i) % 251)
			return 0;
	return 1;
}

int main(void)
{
	for (int to = 0; to < 8; to++)
		for (int from = 0; from < 8; from++)
			for (int size = 0; size < 100; size++)
				if (!copies(memcpy, to, ROOM + from, size) ||
				    !copies(memmove, to, from, size))
					return 1;
	return 0;
}
