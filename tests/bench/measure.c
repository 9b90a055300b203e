/*
 * measure COMMAND...: prints when it began, its CPU and wall milliseconds and
 * its peak KiB, children included. It is tiny, since a child's peak starts at
 * its parent's.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
	double began = now_ms();
	struct rusage used;
	int status;

	if (argc > 1 && !fork())
		_exit(execvp(argv[1], argv + 1));
	if (wait3(&status, 0, &used) < 0)
		return 1;
	fprintf(stderr, "\nmeasured %.3f %.3f %.3f %ld\n", began,
		(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e3 +
			(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e3,
		now_ms() - began, used.ru_maxrss);
	return status != 0;
}
