/* Tries each part of the library, and prints those that this build refuses. */
#include <errno.h>
#include <time.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

#include "../unit/check.h"

struct seen {
	uint64_t samples, with_callers, named, bytes;
	int explained;
};

static void see_sample(void *context, const struct psample_sample *sample)
{
	struct seen *seen = context;
	const char *function = sample->depth ? sample->frames[0].function : "";

	seen->samples += sample->count;
	seen->with_callers += sample->depth > 2;
	seen->named += function && !strcmp(function, "work");
}

static long see_bytes(void *context, const void *data, size_t size)
{
	((struct seen *)context)->bytes += size;
	return (void)data, (long)size;
}

static void see_message(void *context, int error, const char *message)
{
	((struct seen *)context)->explained |=
		error && strstr(message, "there is no event");
}

static void work(struct psample *ps)
{
	struct psample_counts counts = { 0 };

	while (counts.samples < 20 && clock() < 10 * CLOCKS_PER_SEC) {
		for (volatile int i = 0; i < 500000; i++)
			;
		CHECK_EQUAL(psample_poll(ps, 0), 0);
		psample_get_counts(ps, &counts);
	}
	CHECK(counts.samples >= 20);
}

static int has(const char *part, int error)
{
	if (error == -EOPNOTSUPP)
		puts(part);
	else
		CHECK_EQUAL(error, 0);
	return !error;
}

/* Returns a stopped handle that has samples, or NULL. */
static struct psample *sampled(const char *part, struct psample_config config,
			       struct seen *seen)
{
	struct psample *ps;

	*seen = (struct seen){ 0 };
	config.context = seen;
	if (!has(part, psample_open(&ps, &config)))
		return NULL;
	CHECK_EQUAL(psample_start(ps), 0);
	work(ps);
	CHECK_EQUAL(psample_stop(ps), 0);
	return ps;
}

static void try_profile(void)
{
	struct seen seen, walked = { 0 };
	struct psample *ps = sampled(
		"on_sample", (struct psample_config){ .on_sample = see_sample },
		&seen);
	FILE *table = tmpfile();

	CHECK(seen.samples >= 20);
	if (has("walk", psample_walk(ps, see_sample, &walked))) {
		CHECK_EQUAL(walked.samples, seen.samples);
		if (!walked.named)
			puts("names");
	}
	if (has("print", psample_print(ps, table, 0)))
		CHECK(ftell(table) > 0);
	fclose(table);
	psample_close(ps);
}

static void try_stacks(const char *part, struct psample_config config)
{
	struct seen seen;
	struct psample *ps;

	config.on_sample = see_sample;
	ps = sampled(part, config, &seen);
	CHECK(!ps || seen.with_callers);
	psample_close(ps);
}

static void try_capture(const char *part, struct psample_config config)
{
	struct seen seen;
	struct psample *ps;

	config.write = config.last_ms ? NULL : see_bytes;
	ps = sampled(part, config, &seen);
	if (ps && config.last_ms)
		CHECK_EQUAL(psample_save(ps, see_bytes, &seen), 0);
	CHECK(!ps || (!psample_finish(ps) && seen.bytes));
	psample_close(ps);
}

static void try_messages(void)
{
	struct seen seen = { 0 };
	const struct psample_config config = { .event = "nonsense",
					       .log = see_message,
					       .context = &seen };
	struct psample *ps;

	CHECK_EQUAL(psample_open(&ps, &config), -ENOENT);
	if (!seen.explained)
		puts("messages");
}

int main(void)
{
	struct seen seen;

	try_profile();
	try_stacks("unwind",
		   (struct psample_config){ .stacks = PSAMPLE_STACKS_UNWIND });
	try_stacks("fp",
		   (struct psample_config){ .stacks = PSAMPLE_STACKS_FP });
	try_stacks("off_cpu",
		   (struct psample_config){ .stacks = PSAMPLE_STACKS_FP,
					    .off_cpu = 1 });
	try_capture("write", (struct psample_config){ 0 });
	try_capture("console", (struct psample_config){ .console = 1 });
	try_capture("last_ms", (struct psample_config){ .last_ms = 1000 });
	psample_close(sampled("spans",
			      (struct psample_config){ .trigger_ms = 60000 },
			      &seen));
	try_messages();
	return check_failures != 0;
}
