/* Text and integers. libc's printf would bring floating point with it. */
#ifndef PSAMPLE_BASE_FORMAT_H
#define PSAMPLE_BASE_FORMAT_H

#include "base.h"

typedef void psample_put_fn(void *context, const char *text, size_t size);

/*
 * printf's %c %s %u %x and %%, with the flag -, a width, a precision for
 * strings, and the sizes l, ll and z. Outside psample.h it also has %d, %o, a
 * width of *, and the flag 0 for what is not negative. Returns the length.
 */
size_t psample_vformat(psample_put_fn *put, void *context, const char *format,
		       va_list args);

/* Into @text, cut to fit @size > 0. Returns the length that was stored. */
size_t psample_vsformat(char *text, size_t size, const char *format,
			va_list args);
size_t psample_format(char *text, size_t size, const char *format, ...)
	PSAMPLE_PRINTF(3);

/* Skips blanks, then reads digits in @base and moves *@text past them. */
uint64_t psample_parse(const char **text, unsigned base);

#endif
