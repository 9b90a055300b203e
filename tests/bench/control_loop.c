/*
 * control_loop SECONDS [all]: firmware that profiles itself, or all that runs,
 * with stacks and a capture. Each 10 ms it works for about 2 ms and polls once.
 * Prints the longest and the mean poll in microseconds, how many took over 3
 * ms, and the counts.
 */
#include <regex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int compare(const void *a, const void *b)
{
	return strcoll(a, b);
}

/* Wide and varied paths through the C library. */
static void work(unsigned cycle)
{
	char words[24][48], pattern[48];
	time_t when = cycle * 86400L;
	regex_t expression;

	snprintf(pattern, sizeof(pattern), "(%u|[a-f]+){1,%u}(:.*)?$", cycle,
		 cycle % 5 + 1);
	if (regcomp(&expression, pattern, REG_EXTENDED))
		exit(1);
	for (unsigned i = 0; i < 24; i++) {
		strftime(words[i], 24, "%d.%m %a", gmtime(&when));
		snprintf(words[i], sizeof(words[i]), "%x:%g", cycle * 7919 + i,
			 strtod(words[i], NULL) / (i + 3));
		(void)regexec(&expression, words[i], 0, NULL, 0);
	}
	qsort(words, 24, sizeof(words[0]), compare);
	regfree(&expression);
}

static long write_file(void *file, const void *data, size_t size)
{
	return write(fileno(file), data, size);
}

int main(int argc, char **argv)
{
	const struct psample_config config = { .stacks = 1,
					       .all_cpus = argc > 2,
					       .write = write_file,
					       .context = fopen("out", "wb") };
	const struct sched_param priority = { .sched_priority = 1 };
	unsigned cycles = argc > 1 ? atoi(argv[1]) * 100 : 0;
	long long longest = 0, total = 0, late = 0;
	struct psample_counts counts;
	struct psample *ps;

	if (!cycles || sched_setscheduler(0, SCHED_FIFO, &priority) ||
	    !config.context || psample_open(&ps, &config) || psample_start(ps))
		return 1;
	for (unsigned cycle = 0; cycle < cycles; cycle++) {
		int64_t began = now_us(), took;

		while (now_us() - began < 2000)
			work(cycle);
		took = now_us();
		psample_poll(ps, 0);
		took = now_us() - took;
		longest = took > longest ? took : longest;
		total += took;
		late += took > 3000;
		took = now_us() - began;
		if (took < 10000)
			usleep(10000 - took);
	}
	psample_finish(ps);
	psample_get_counts(ps, &counts);
	printf("%lld %lld %lld %llu %llu\n", longest, total / cycles, late,
	       (unsigned long long)counts.samples,
	       (unsigned long long)counts.lost);
	psample_close(ps);
	return 0;
}
