/* psample.h's promises to the program that embeds it, on the real kernel. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

#include "../unit/check.h"

#define KEEP __attribute__((noinline, no_sanitize("thread")))

/* A bound on a count of samples; test_library.py may try again after a miss. */
#define LIKELY(condition)                                                      \
	(void)((condition) || printf("deviation at line %d\n", __LINE__))

static double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

KEEP static void inside(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		for (volatile int i = 0; i < 50000; i++)
			;
}

KEEP static void outside(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		for (volatile int i = 0; i < 50001; i++)
			;
}

static void work(struct psample *ps, int hundredths)
{
	while (hundredths--) {
		inside(0.01);
		psample_poll(ps, 0);
	}
}

static struct psample *opened(const struct psample_config *config)
{
	struct psample *ps;

	CHECK_EQUAL(psample_open(&ps, config), 0);
	if (!ps)
		exit(1);
	return ps;
}

static struct psample *started(struct psample_config config)
{
	struct psample *ps = opened(&config);

	CHECK_EQUAL(psample_start(ps), 0);
	return ps;
}

static uint64_t samples_of(const struct psample *ps)
{
	struct psample_counts counts;

	psample_get_counts(ps, &counts);
	return counts.samples;
}

struct tally {
	const char *name;
	uint64_t all, named, foreign, last_time;
	int disordered;
};

static void add_to_tally(void *context, const struct psample_sample *sample)
{
	struct tally *tally = context;

	tally->all += sample->count;
	tally->foreign += sample->pid && sample->pid != getpid();
	tally->disordered |= sample->time < tally->last_time;
	tally->last_time = sample->time;
	for (unsigned i = 0; tally->name && i < sample->depth; i++) {
		const char *function = sample->frames[i].function;

		if (!strcmp(tally->name,
			    function ? function : sample->frames[i].module)) {
			tally->named += sample->count;
			break;
		}
	}
}

static struct tally tally_of(struct psample *ps, const char *name)
{
	struct tally tally = { .name = name };

	CHECK_EQUAL(psample_walk(ps, add_to_tally, &tally), 0);
	return tally;
}

static int open_descriptors(int inheritable_only)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		int flags = fcntl(fd, F_GETFD);

		count += flags >= 0 &&
			 !(inheritable_only && flags & FD_CLOEXEC);
	}
	return count;
}

static void callback_walk_and_counts_agree(void)
{
	struct tally seen = { 0 };
	struct psample *ps = started((struct psample_config){
		.stacks = 1, .on_sample = add_to_tally, .context = &seen });

	work(ps, 30);
	psample_stop(ps);
	LIKELY(samples_of(ps) > 150);
	CHECK_EQUAL(seen.all, samples_of(ps));
	CHECK(!seen.disordered);
	CHECK_EQUAL(tally_of(ps, NULL).all, seen.all);
	LIKELY(tally_of(ps, "main").named > seen.all * 9 / 10);
	CHECK_EQUAL(psample_reset(ps), 0);
	CHECK_EQUAL(tally_of(ps, NULL).all, 0);
	CHECK_EQUAL(samples_of(ps), seen.all);
	psample_close(ps);
}

static void only_regions_are_sampled(void)
{
	struct psample *ps = started((struct psample_config){ 0 });

	for (int i = 0; i < 100; i++) {
		psample_start(ps);
		inside(0.002);
		psample_stop(ps);
		outside(0.002);
	}
	LIKELY(tally_of(ps, "inside").named > 100);
	CHECK_EQUAL(tally_of(ps, "outside").named, 0);
	psample_close(ps);
}

static void handles_are_independent(void)
{
	struct psample *slow =
		started((struct psample_config){ .frequency = 200 });
	struct psample *fast =
		started((struct psample_config){ .frequency = 2000 });
	uint64_t before;

	inside(0.3);
	psample_stop(slow);
	/* One poll may leave work, which keeps the descriptor readable. */
	while (poll(&(struct pollfd){ psample_fd(fast), POLLIN, 0 }, 1, 0))
		psample_poll(fast, 0);
	before = samples_of(fast);
	LIKELY(before > 6 * samples_of(slow) && samples_of(slow) > 30);
	psample_close(slow);
	work(fast, 10);
	LIKELY(samples_of(fast) > before + 100);
	psample_close(fast);
}

static void *run(void *ps)
{
	return (void *)(intptr_t)psample_run(ps);
}

static long discard(void *context, const void *data, size_t size)
{
	return (void)context, (void)data, (long)size;
}

static void another_thread_runs_it(void)
{
	const struct psample_config config = { .stacks = 1, .last_ms = 200 };
	struct psample *ps;
	pthread_t runner;
	void *result;

	ps = opened(&config);
	pthread_create(&runner, NULL, run, ps);
	while (samples_of(ps) < 200) {
		inside(0.02);
		if (samples_of(ps))
			CHECK_EQUAL(psample_save(ps, discard, NULL), 0);
		tally_of(ps, NULL);
	}
	psample_stop(ps);
	pthread_join(runner, &result);
	CHECK(!result);
	psample_close(ps);
}

static void *poll_for_ever(void *ps)
{
	return (void *)(intptr_t)psample_poll(ps, -1);
}

static void a_stop_is_never_missed(void)
{
	struct psample *polled = started((struct psample_config){ 0 });
	pthread_t poller;

	pthread_create(&poller, NULL, poll_for_ever, polled);
	psample_stop(polled);
	pthread_join(poller, NULL);
	psample_close(polled);
	for (int i = 0; i < 50; i++) {
		struct psample *ps;
		pthread_t runner;

		ps = opened(NULL);
		pthread_create(&runner, NULL, run, ps);
		usleep(i * 20);
		CHECK_EQUAL(psample_stop(ps), 0);
		pthread_join(runner, NULL);
		psample_close(ps);
	}
}

static void *open_and_leave(void *unused)
{
	return (void)unused, started((struct psample_config){ 0 });
}

static void its_opener_may_exit(void)
{
	struct pollfd ready = { .events = POLLIN };
	pthread_t opener;
	int wakeups = 0;
	void *ps;

	pthread_create(&opener, NULL, open_and_leave, NULL);
	pthread_join(opener, &ps);
	ready.fd = psample_fd(ps);
	for (int i = 0; i < 200; i++) {
		inside(0.001);
		wakeups += poll(&ready, 1, 0) && !psample_poll(ps, 0);
	}
	psample_stop(ps);
	LIKELY(wakeups < 50 && samples_of(ps) > 100);
	psample_close(ps);
}

static void a_child_closes_it_and_adds_nothing(void)
{
	int before = open_descriptors(0), inheritable = open_descriptors(1);
	struct psample *ps = started((struct psample_config){ .stacks = 1 });
	int status;

	work(ps, 5);
	CHECK_EQUAL(open_descriptors(1), inheritable);
	if (!fork()) {
		outside(0.1);
		psample_close(ps);
		_exit(open_descriptors(0) != before);
	}
	wait(&status);
	CHECK_EQUAL(status, 0);
	work(ps, 20);
	psample_stop(ps);
	LIKELY(tally_of(ps, "inside").named > 150);
	CHECK_EQUAL(tally_of(ps, "outside").named, 0);
	CHECK_EQUAL(tally_of(ps, NULL).foreign, 0);
	psample_close(ps);
	CHECK_EQUAL(open_descriptors(0), before);
}

static void no_call_is_interrupted(void)
{
	struct psample *ps = started((struct psample_config){
		.frequency = 5000, .stacks = 1, .off_cpu = 1 });
	struct sigaction action;

	for (int i = 0; i < 50; i++) {
		work(ps, i % 10 == 0);
		CHECK_EQUAL(poll(NULL, 0, 2), 0);
	}
	sigaction(SIGPROF, NULL, &action);
	CHECK(action.sa_handler == SIG_DFL);
	psample_close(ps);
}

struct heap {
	int calls, live, failing;
};

static void *allocate(void *context, size_t size)
{
	struct heap *heap = context;

	if (++heap->calls == heap->failing)
		return NULL;
	heap->live++;
	return malloc(size);
}

static void release(void *context, void *pointer)
{
	((struct heap *)context)->live--;
	free(pointer);
}

static void a_block_is_all_that_it_uses(void)
{
	static char block[300 << 10];
	struct heap heap = { 0 };
	struct psample *ps =
		started((struct psample_config){ .stacks = 1,
						 .block = block + 1,
						 .memory = sizeof(block) - 1,
						 .allocate = allocate,
						 .context = &heap });

	for (int i = 0; i < 60; i++) {
		inside(0.003);
		psample_poll(ps, 0);
	}
	psample_stop(ps);
	LIKELY(tally_of(ps, "inside").named > 100);
	psample_close(ps);
	CHECK_EQUAL(heap.calls, 0);
}

static void each_allocation_may_fail(void)
{
	int before = open_descriptors(0);
	FILE *nowhere = fopen("/dev/null", "w");

	for (struct heap heap = { 0 }; heap.calls >= heap.failing++;) {
		const struct psample_config config = { .event = "cpu-clock:u",
						       .frequency = 4000,
						       .stacks = 1,
						       .ring_pages = 64,
						       .write = discard,
						       .console = 1,
						       .allocate = allocate,
						       .release = release,
						       .context = &heap };
		struct tally tally = { 0 };
		struct psample *ps;
		int error;

		heap.calls = 0;
		error = psample_open(&ps, &config);
		CHECK(error ? error == -ENOMEM && !ps : ps != NULL);
		if (ps) {
			psample_start(ps);
			inside(0.002);
			psample_stop(ps);
			error = psample_walk(ps, add_to_tally, &tally);
			CHECK(error ? error == -ENOMEM :
				      tally.all == samples_of(ps));
			psample_print(ps, nowhere, 0);
			psample_reset(ps);
		}
		psample_close(ps);
		CHECK_EQUAL(heap.live, 0);
	}
	fclose(nowhere);
	CHECK_EQUAL(open_descriptors(0), before);
}

KEEP static int left(unsigned path);

KEEP static int right(unsigned path)
{
	return path == 1 ? 0 : (path & 1 ? left : right)(path / 2) + 2;
}

KEEP static int left(unsigned path)
{
	for (volatile int i = 0; path == 1 && i < 5000; i++)
		;
	return path == 1 ? 0 : (path & 1 ? left : right)(path / 2) + 1;
}

static void a_full_table_charges_other(void)
{
	struct psample *ps =
		started((struct psample_config){ .frequency = 5000,
						 .stacks = 1,
						 .stack_bytes = 2048,
						 .memory = 600 << 10 });

	while (samples_of(ps) < 3000) {
		left((unsigned)rand() | 3u << 30);
		psample_poll(ps, 0);
	}
	psample_stop(ps);
	CHECK(tally_of(ps, "[other]").named > 0);
	CHECK_EQUAL(tally_of(ps, NULL).all, samples_of(ps));
	psample_close(ps);
}

/* Takes a few bytes, every other time. */
static long dribble(void *file, const void *data, size_t size)
{
	static unsigned calls;

	return calls++ % 2 ? (long)fwrite(data, 1, size < 7 ? size : 7, file) :
			     0;
}

static long refuse(void *context, const void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return -ENOSPC;
}

/* test_library.py reads the two files. */
static void a_slow_writer_gets_it_all(void)
{
	FILE *files[] = { fopen("streamed", "w"), fopen("saved", "w") };
	struct psample *streaming = started((struct psample_config){
		.write = dribble, .context = files[0] });
	struct psample *flying = started(
		(struct psample_config){ .last_ms = 60000, .console = 1 });

	work(streaming, 120);
	psample_stop(flying);
	while (psample_finish(streaming) == -EAGAIN)
		;
	/* One that fails takes nothing from the next. */
	CHECK_EQUAL(psample_save(flying, refuse, NULL), -ENOSPC);
	while (psample_save(flying, dribble, files[1]) == -EAGAIN)
		;
	printf("counted %lu %lu\n", (unsigned long)samples_of(streaming),
	       (unsigned long)samples_of(flying));
	CHECK_EQUAL(psample_start(streaming), -EINVAL);
	psample_close(streaming);
	psample_close(flying);
	CHECK(!fclose(files[0]) && !fclose(files[1]));
}

static void keep_message(void *text, int error, const char *message)
{
	snprintf(text, 200, "%d %s", error, message);
}

static void failures_come_with_a_message(void)
{
	const int nobody[] = { 4194305, 0 };
	const struct {
		struct psample_config config;
		const char *message;
	} cases[] = {
		{ { .event = "nonsense" }, "-2 there is no event" },
		{ { .pids = nobody }, "-3 there is no running process" },
		{ { .pids = nobody, .all_cpus = 1 }, "-22 give one target" },
		{ { .frequency = 1, .period = 1 }, "-22 give a frequency or" },
		{ { .stacks = 3 }, "-22 give .stacks" },
		{ { .memory = 100 }, "-12 too little memory" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct psample_config config = cases[i].config;
		struct psample *ps = (struct psample *)&config;
		char text[200] = "";

		config.log = keep_message;
		config.context = text;
		CHECK(psample_open(&ps, &config) < 0 && !ps);
		text[strlen(cases[i].message)] = '\0';
		CHECK_TEXT(text, cases[i].message);
	}
}

int main(void)
{
	RUN(callback_walk_and_counts_agree);
	RUN(only_regions_are_sampled);
	RUN(handles_are_independent);
	RUN(another_thread_runs_it);
	RUN(a_stop_is_never_missed);
	RUN(its_opener_may_exit);
	RUN(a_child_closes_it_and_adds_nothing);
	RUN(no_call_is_interrupted);
	RUN(a_block_is_all_that_it_uses);
	RUN(each_allocation_may_fail);
	RUN(a_full_table_charges_other);
	RUN(a_slow_writer_gets_it_all);
	RUN(failures_come_with_a_message);
	return check_failures != 0;
}
