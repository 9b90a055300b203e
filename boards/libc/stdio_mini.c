/* All the stdio of psample-mini, which prints only its help and a pid. */
#include <stdio.h>
#include <unistd.h>

#include "lib/base/format.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): musl's name for FILE */
struct _IO_FILE {
	int fd, failed;
};

static FILE files[] = { { STDOUT_FILENO, 0 }, { STDERR_FILENO, 0 } };
FILE *const stdout = &files[0], *const stderr = &files[1];

size_t fwrite(const void *restrict data, size_t size, size_t count,
	      FILE *restrict file)
{
	if (write(file->fd, data, size * count) == (ssize_t)(size * count))
		return count;
	file->failed = 1;
	return 0;
}

int fputs(const char *restrict text, FILE *restrict file)
{
	return fwrite(text, strlen(text), 1, file) ? 0 : EOF;
}

int vfprintf(FILE *restrict file, const char *restrict format, va_list args)
{
	char text[512];
	size_t length = psample_vsformat(text, sizeof(text), format, args);

	return fwrite(text, length, 1, file) ? (int)length : -1;
}

int printf(const char *restrict format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vfprintf(stdout, format, args);
	va_end(args);
	return length;
}

int fflush(FILE *file)
{
	(void)file;
	return 0;
}

int ferror(FILE *file)
{
	return file->failed;
}
