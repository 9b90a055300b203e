#include "stream.h"

#include <unistd.h>

#include "cli/cli.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "lib/capture/format.h"

static bool holds_capture(const char *path)
{
	char head[sizeof(PSAMPLE_MAGIC)];

	return psample_read_file(path, head, sizeof(head)) > 0 &&
	       !strcmp(head, PSAMPLE_MAGIC);
}

void open_output(struct output *out, const char *path)
{
	const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");

	*out = (struct output){ .fd = STDOUT_FILENO };
	if (path && strcmp(path, "-")) {
		out->path = path;
		out->fd = create_output(path, holds_capture(path));
	}
	if (!isatty(out->fd))
		return;
	terminal_size(out->fd, &out->columns, &out->rows);
	out->colour = (!no_colour || !*no_colour) && term &&
		      strcmp(term, "dumb");
}

bool flush_output(struct output *out)
{
	for (size_t done = 0; done < out->used && !out->error;) {
		ssize_t taken =
			write(out->fd, out->buffer + done, out->used - done);

		if (taken >= 0)
			done += (size_t)taken;
		else if (errno != EINTR)
			out->error = errno;
	}
	out->used = 0;
	return !out->error;
}

void close_output(struct output *out)
{
	if (flush_output(out) && out->path && close(out->fd))
		out->error = errno;
	if (out->error && !out->path)
		die_of_standard_output(out->error);
	if (out->error)
		die(STATUS_FAILURE,
		    "cannot write to %s: %s; make room, or choose another place",
		    out->path, strerror(out->error));
}

void put_output(struct output *out, const void *data, size_t size)
{
	for (const char *byte = data; size--; byte++) {
		out->buffer[out->used++] = *byte;
		if (out->used == sizeof(out->buffer) ||
		    (*byte == '\n' && out->columns))
			flush_output(out);
	}
}

static void put(void *out, const char *text, size_t size)
{
	put_output(out, text, size);
}

void print(struct output *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	psample_vformat(put, out, format, args);
	va_end(args);
}
