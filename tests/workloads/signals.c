/*
 * signals MS: prints the number of each signal that comes, and exits with 5
 * that long after the first, as a program that saves its state would.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	long ms = atol(argv[argc - 1]);
	struct timespec quiet = { ms / 1000, ms % 1000 * 1000000 };
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setlinebuf(stdout);
	puts("ready");
	for (int got = sigwaitinfo(&all, NULL); got > 0;
	     got = sigtimedwait(&all, NULL, &quiet))
		printf("%d\n", got);
	return 5;
}
