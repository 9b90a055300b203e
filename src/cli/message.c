/* Talking to the person at the terminal. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"
#include "lib/base/format.h"

static void say_list(const char *format, va_list args)
{
	char text[1024], line[sizeof(text) + 16] = "psample: ";
	size_t length = strlen(line);

	psample_vsformat(text, sizeof(text), format, args);
	for (const char *at = text; *at && length + 6 < sizeof(line); at++) {
		unsigned char byte = (unsigned char)*at;

		if (byte < ' ' || byte == 127)
			length += psample_format(line + length, 5, "\\x%02x",
						 byte);
		else
			line[length++] = *at;
	}
	line[length++] = '\n';
	/* One write, so that COMMAND's output cannot split the line. */
	if (write(STDERR_FILENO, line, length) < 0)
		return;
}

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
}

void die(int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
	exit(status);
}

void die_of_standard_output(int error)
{
	die(STATUS_FAILURE, "cannot write to standard output: %s",
	    strerror(error));
}

void write_text(int fd, const char *format, ...)
{
	char text[1024];
	va_list args;
	size_t length;

	va_start(args, format);
	length = psample_vsformat(text, sizeof(text), format, args);
	va_end(args);
	if (write(fd, text, length) < 0 && fd == STDOUT_FILENO)
		die_of_standard_output(errno);
}

void terminal_size(int fd, unsigned *columns, unsigned *rows)
{
	struct winsize size = { 0 };

	/* A serial console reports 0 by 0. */
	ioctl(fd, TIOCGWINSZ, &size);
	*columns = size.ws_col ? size.ws_col : 80;
	*rows = size.ws_row ? size.ws_row : 24;
}
