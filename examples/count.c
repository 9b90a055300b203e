/* Counts page faults around a region, with the smallest build of psample.h. */
#include <string.h>

#define PSAMPLE_NO_PROFILE
#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

int main(void)
{
	const struct psample_config config = { .event = "page-faults",
					       .count_only = 1 };
	static volatile char table[1 << 20];
	struct psample_counter counter;
	struct psample *ps;
	int error = psample_open(&ps, &config);

	if (error)
		return fprintf(stderr, "psample: %s\n", strerror(-error)), 1;
	psample_start(ps);
	for (size_t i = 0; i < sizeof(table); i++)
		table[i] = 1;
	psample_stop(ps);
	psample_read_counter(ps, &counter);
	printf("%lu page faults\n", (unsigned long)counter.value);
	psample_close(ps);
	return 0;
}
