/* spanned MODE: a program that profiles itself, with spans. */
#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

#include <pthread.h>
#include <time.h>

#define CHECK(condition)                                                       \
	((condition) ? (void)0 :                                               \
		       (fprintf(stderr, "line %d\n", __LINE__), exit(1)))

static struct psample *ps;

static double now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static __attribute__((noinline)) void spin(double ms)
{
	for (double end = now_ms() + ms; now_ms() < end;)
		for (volatile int i = 0; i < 2000; i++)
			;
}

static long write_file(void *file, const void *data, size_t size)
{
	return (long)fwrite(data, 1, size, file);
}

static void begin(struct psample_config config)
{
	config.timeline = 1;
	CHECK(!psample_open(&ps, &config) && !psample_start(ps));
}

static void print_dropped(void)
{
	struct psample_counts counts;

	CHECK(!psample_finish(ps));
	psample_get_counts(ps, &counts);
	fprintf(stderr, "%llu\n", (unsigned long long)counts.dropped_spans);
}

/* The 40th frame takes 150 ms more. Its capture goes to standard output. */
static void overrun(void)
{
	int saves = 0;

	begin((struct psample_config){
		.off_cpu = 1, .last_ms = 4000, .trigger_ms = 100 });
	for (int frame = 1; frame <= 200; frame++) {
		double start = now_ms();

		CHECK(!psample_begin(ps, "frame"));
		spin(1);
		CHECK(!psample_begin(ps, "erase"));
		spin(2);
		if (frame == 40)
			usleep(150000);
		CHECK(!psample_end(ps) && !psample_end(ps));
		if (frame == 40)
			fprintf(stderr, "%.6f %.3f\n", start / 1000,
				now_ms() - start);
		if (psample_poll(ps, 0) == 1 && !saves++)
			CHECK(!psample_save(ps, write_file, stdout));
		usleep(2000);
	}
	CHECK(saves);
}

static void *mark_often(void *name)
{
	for (int i = 0; i < 20000; i++) {
		psample_begin(ps, name);
		psample_begin(ps, "inner");
		psample_end(ps);
		psample_end(ps);
	}
	return NULL;
}

/* 160,000 spans on four threads, faster than they can be taken. */
static void flood(void)
{
	pthread_t threads[4];

	begin((struct psample_config){ .write = write_file,
				       .context = stdout });
	for (int i = 0; i < 4; i++)
		CHECK(!pthread_create(&threads[i], NULL, mark_often, "outer"));
	for (int i = 0; i < 4; i++)
		while (pthread_tryjoin_np(threads[i], NULL))
			CHECK(!psample_poll(ps, 1));
	print_dropped();
}

/* One end too many, two spans too deep, and spans that never end. */
static void misuse(void)
{
	CHECK(psample_begin(NULL, "lost") == -EOPNOTSUPP);
	begin((struct psample_config){ .write = write_file,
				       .context = stdout });
	CHECK(!psample_end(ps));
	for (int i = 0; i < 10; i++)
		CHECK(!psample_begin(ps, i ? "deep" : NULL));
	for (int i = 0; i < 7; i++)
		CHECK(!psample_end(ps));
	print_dropped();
	CHECK(!psample_begin(ps, "too late"));
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	if (!strcmp(argv[1], "overrun"))
		overrun();
	else if (!strcmp(argv[1], "flood"))
		flood();
	else
		misuse();
	psample_close(ps);
	return 0;
}
