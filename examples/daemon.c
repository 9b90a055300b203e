/*
 * A daemon with a poll loop that profiles itself on request. Requests are
 * letters on standard input: "b" begins a profile, and "e" ends and prints it.
 */
#include <poll.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

static void tell(void *context, int error, const char *message)
{
	(void)context;
	fprintf(stderr, "%s: %s\n", error ? "error" : "warning", message);
}

__attribute__((noinline)) static void serve_clients(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

int main(void)
{
	const struct psample_config config = { .stacks = 1, .log = tell };
	struct psample *ps = NULL;

	for (;;) {
		struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 },
					{ ps ? psample_fd(ps) : -1, POLLIN,
					  0 } };
		char request = 0;

		if (!poll(fds, 2, 1))
			serve_clients();
		if (ps && fds[1].revents)
			psample_poll(ps, 0);
		if (fds[0].revents && read(STDIN_FILENO, &request, 1) != 1)
			break;
		if (request == 'b' && !ps && !psample_open(&ps, &config))
			psample_start(ps);
		if (request == 'e' && ps) {
			psample_stop(ps);
			psample_print(ps, stdout, 5);
			fflush(stdout);
			psample_close(ps);
			ps = NULL;
		}
	}
	psample_close(ps);
	return 0;
}
