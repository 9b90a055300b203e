/* spin SECONDS: burns that much CPU time in spin(), and prints what it used. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) void spin(void)
{
	for (volatile int i = 0; i < 500000; i++)
		;
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? atof(argv[1]) : 1;

	while (cpu_seconds() < seconds)
		spin();
	printf("%.4f\n", cpu_seconds());
	return 0;
}
