/*
 * The least that samples and counts. Without PSAMPLE_IMPLEMENTATION it does
 * neither, which shows what the library adds to a program.
 */
#include "psample.h"

#ifdef PSAMPLE_IMPLEMENTATION
int main(void)
{
	struct psample_counts counts = { 0 };
	struct psample_counter counter = { 0 };
	struct psample *ps;

	if (psample_open(&ps, NULL) || psample_start(ps))
		return 1;
	while (counts.samples < 100 && psample_poll(ps, 0) >= 0)
		psample_get_counts(ps, &counts);
	psample_stop(ps);
	psample_read_counter(ps, &counter);
	psample_close(ps);
	return counts.samples < 100 || !counter.value;
}
#else
int main(void)
{
	return 0;
}
#endif
