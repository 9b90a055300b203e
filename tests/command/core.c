/* A tool that has only the core of the library. */
#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

static uint64_t faults, samples, in_touch;

__attribute__((noinline)) void touch(void)
{
	volatile char *bytes = mmap(NULL, 4096 * 2000, PROT_READ,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)bytes, 4096 * 2000, MADV_NOHUGEPAGE);
	for (int page = 0; page < 2000; page++)
		(void)bytes[page * 4096];
}

__attribute__((noinline)) void crunch(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
		for (volatile int i = 0; i < 100000; i++)
			;
}

static void take(void *context, const struct psample_sample *sample)
{
	samples += sample->count;
	faults += strcmp(sample->event, "page-faults") ? 0 : sample->weight;
}

static void visit(void *context, const struct psample_sample *sample)
{
	const char *function = sample->frames->function;

	if (function && !strcmp(function, "touch") &&
	    !strcmp(sample->event, "page-faults"))
		in_touch += sample->weight;
}

static long write_nothing(void *context, const void *data, size_t size)
{
	return (long)size;
}

int main(void)
{
	const struct psample_config config = {
		.event = "cpu-clock,page-faults/period=10/", .on_sample = take
	};
	const struct psample_config beyond[] = {
		{ .stacks = PSAMPLE_STACKS_UNWIND },
		{ .stacks = PSAMPLE_STACKS_FP },
		{ .off_cpu = 1 },
		{ .write = write_nothing },
		{ .last_ms = 100 }
	};
	struct psample_counter counter;
	struct psample_counts counts;
	struct psample *ps;

	for (unsigned i = 0; i < sizeof(beyond) / sizeof(*beyond); i++)
		if (psample_open(&ps, &beyond[i]) != -EOPNOTSUPP)
			return 2;
	if (psample_open(&ps, &config) || psample_start(ps))
		return 3;
	touch();
	crunch();
	if (psample_stop(ps) ||
	    psample_save(ps, write_nothing, NULL) != -EOPNOTSUPP)
		return 4;
	psample_get_counts(ps, &counts);
	if (psample_walk(ps, visit, NULL) ||
	    psample_read_counter(ps, &counter) || counts.samples != samples)
		return 5;
	printf("%lu %lu %lu\n", (unsigned long)faults, (unsigned long)in_touch,
	       (unsigned long)(counter.value / 1000000));
	psample_print(ps, stdout, 1);
	psample_close(ps);
}
