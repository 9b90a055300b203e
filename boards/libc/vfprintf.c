/*
 * Takes the place of musl's vfprintf(), and so serves all of its printf
 * family. musl's is large, and brings floating point with it.
 */
#include <stdio.h>

#include "lib/base/format.h"

static void put_file(void *file, const char *text, size_t size)
{
	fwrite(text, 1, size, file);
}

int vfprintf(FILE *restrict file, const char *restrict format, va_list args)
{
	size_t length = psample_vformat(put_file, file, format, args);

	return ferror(file) ? -1 : (int)length;
}
