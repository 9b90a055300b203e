/*
 * Streams a capture through a write callback, as it would to a socket or a
 * logger, without ever waiting for the reader: ./stream | psample report -
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

static struct pollfd output = { STDOUT_FILENO, POLLOUT, 0 };

static long send_some(void *context, const void *data, size_t size)
{
	ssize_t taken;

	(void)context;
	if (poll(&output, 1, 0) < 1)
		return 0;
	taken = write(output.fd, data, size < 512 ? size : 512);
	return taken < 0 ? -errno : taken;
}

__attribute__((noinline)) static void encode_frame(void)
{
	for (volatile int i = 0; i < 200000; i++)
		;
}

int main(void)
{
	const struct psample_config config = { .stacks = 1,
					       .write = send_some,
					       .title = "encoder" };
	struct psample *ps;
	int error = psample_open(&ps, &config);

	if (error)
		return fprintf(stderr, "psample: %s\n", strerror(-error)), 1;
	psample_start(ps);
	for (int i = 0; i < 1000; i++) {
		encode_frame();
		psample_poll(ps, 0);
	}
	while ((error = psample_finish(ps)) == -EAGAIN)
		poll(&output, 1, -1);
	psample_close(ps);
	return error != 0;
}
