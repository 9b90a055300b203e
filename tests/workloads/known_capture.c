/* Records made-up samples, whose capture must not depend on the machine. */
#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

enum {
	NR_SAMPLES = 3000,
	PID = 5000001 /* above any, so that /proc knows nothing of it */
};

static void do_nothing(struct psample_source *source)
{
	(void)source;
}

/* A program starts, maps its code, and is sampled in 300 threads. */
static int next(struct psample_source *source, struct psample_record *record)
{
	static uint32_t n;

	record->pid = record->tid = PID;
	record->time = psample_now(PSAMPLE_MONOTONIC);
	source->drained_to = record->time;
	if (n == 0) {
		record->type = PSAMPLE_RECORD_COMM;
		record->comm = "known";
		record->misc = PSAMPLE_PERF_RECORD_MISC_COMM_EXEC;
	} else if (n == 1) {
		record->type = PSAMPLE_RECORD_MMAP;
		record->mmap.end = UINT64_MAX;
		record->mmap.path = "/no/known";
	} else {
		record->type = PSAMPLE_RECORD_SAMPLE;
		record->tid += n % 300;
		record->ip = (uint64_t)(n % 97) << n % 4 * 15;
		record->count = 1;
		record->weight = (uint64_t)(1 + n % 5) << 31;
	}
	return n++ < NR_SAMPLES + 2;
}

static struct psample_counter count(struct psample_source *source,
				    unsigned event, int cpu)
{
	(void)source, (void)event, (void)cpu;
	return (struct psample_counter){ 0 };
}

static void leave(struct psample_source *source, int in_child)
{
	(void)source, (void)in_child;
}

static int no_fd(const struct psample_source *source, unsigned index)
{
	(void)source, (void)index;
	return -1;
}

static int set_source(struct psample_parts *parts,
		      const struct psample_config *config)
{
	static struct psample_source source = { do_nothing, do_nothing, next,
						count,	    leave,	no_fd };

	(void)config;
	parts->pipeline.source = &source;
	parts->pipeline.setup.nr_cpus = 1;
	return 0;
}

static long print(void *file, const void *data, size_t size)
{
	return (long)fwrite(data, 1, size, file);
}

int main(void)
{
	const struct psample_hooks hooks = { psample_words, set_source };
	const struct psample_config config = { .event = "page-faults",
					       .pids = (int[]){ PID, 0 },
					       .write = print,
					       .context = stdout };
	struct psample *ps;

	if (psample_create(&ps, &config, &hooks) || psample_start(ps) ||
	    psample_finish(ps))
		return 1;
	psample_close(ps);
	return 0;
}
