/* A tool that profiles itself: cc -I.. self.c && ./a.out */
#include <string.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

__attribute__((noinline)) static void crunch(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

int main(void)
{
	struct psample *ps;
	int error = psample_open(&ps, NULL);

	if (error)
		return fprintf(stderr, "psample: %s\n", strerror(-error)), 1;
	psample_start(ps);
	for (int i = 0; i < 200; i++) {
		crunch();
		psample_poll(ps, 0);
	}
	psample_stop(ps);
	psample_print(ps, stdout, 5);
	psample_close(ps);
	return 0;
}
