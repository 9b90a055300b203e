/* With the core alone, samples EVENT in a shell's COMMAND and its children. */
#include <sys/wait.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

static void say(void *context, int error, const char *message)
{
	fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv)
{
	int pids[] = { getpid(), 0 };
	const struct psample_config config = { .event = argv[1],
					       .pids = pids,
					       .log = say };
	struct psample *ps;
	int error = psample_open(&ps, &config);

	if (error)
		return error == -EOPNOTSUPP ? 2 : 1;
	psample_start(ps);
	if (!fork())
		return execlp("sh", "sh", "-c", argv[2], NULL);
	while (!waitpid(-1, NULL, WNOHANG))
		psample_poll(ps, 10);
	psample_stop(ps);
	psample_print(ps, stdout, 0);
	psample_close(ps);
}
