/* The library cannot hang or harm the program that embeds it. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

#include "../unit/check.h"

static struct psample *ps;
static FILE *nowhere;

__attribute__((noinline)) static void work(long microseconds)
{
	for (clock_t end = clock() + microseconds; clock() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void begin(struct psample_config config)
{
	config.frequency = 4000;
	if (psample_open(&ps, &config) || psample_start(ps))
		exit(1);
}

static uint64_t samples(void)
{
	struct psample_counts counts;

	psample_get_counts(ps, &counts);
	return counts.samples;
}

static void add_up(void *sum, const struct psample_sample *sample)
{
	*(uint64_t *)sum += sample->count;
}

static uint64_t samples_in_profile(void)
{
	uint64_t sum = 0;

	CHECK_EQUAL(psample_walk(ps, add_up, &sum), 0);
	return sum;
}

static void still_works_and_end(void)
{
	uint64_t before = samples();

	while (samples() == before) {
		work(1000);
		CHECK_EQUAL(psample_poll(ps, 0), 0);
	}
	CHECK_EQUAL(psample_stop(ps), 0);
	CHECK_EQUAL(samples_in_profile(), samples());
	psample_close(ps);
}

/* These callbacks hold points of cancellation, as most do. */
static long write_nowhere(void *context, const void *data, size_t size)
{
	return (void)context, write(fileno(nowhere), data, size);
}

static void note_sample(void *context, const struct psample_sample *sample)
{
	write_nowhere(context, sample, 1);
}

static void *make_calls(void *kind)
{
	for (;; pthread_testcancel()) {
		if (kind == (void *)0)
			psample_run(ps);
		psample_poll(ps, kind == (void *)1 ? -1 : 0);
		if (kind == (void *)2)
			psample_print(ps, nowhere, 0);
		if (kind == (void *)3)
			psample_walk(ps, note_sample, NULL);
		if (kind == (void *)4)
			psample_save(ps, write_nowhere, NULL);
	}
	return NULL;
}

static void a_thread_may_be_cancelled_in_any_call(void)
{
	begin((struct psample_config){
		.stacks = 1, .last_ms = 60000, .on_sample = note_sample });
	for (intptr_t i = 0; i < 100; i++) {
		pthread_t thread;
		void *result;

		pthread_create(&thread, NULL, make_calls, (void *)(i % 5));
		work(i * 20);
		pthread_cancel(thread);
		pthread_join(thread, &result);
		CHECK(result == PTHREAD_CANCELED);
	}
	still_works_and_end();
}

static void a_child_may_close_it_whatever_the_threads_did(void)
{
	pthread_t thread;
	int status;

	begin((struct psample_config){ .stacks = 1, .last_ms = 60000 });
	pthread_create(&thread, NULL, make_calls, (void *)4);
	for (int i = 0; i < 60; i++) {
		work(1000);
		if (!fork()) {
			alarm(60);
			psample_close(ps);
			_exit(0);
		}
		wait(&status);
		CHECK_EQUAL(status, 0);
	}
	pthread_cancel(thread);
	pthread_join(thread, NULL);
	still_works_and_end();
}

static void *print_once(void *unused)
{
	CHECK_EQUAL(psample_print(ps, nowhere, 3), 0);
	return unused;
}

static void a_stream_may_be_locked_while_another_thread_prints(void)
{
	begin((struct psample_config){ 0 });
	for (int i = 0; i < 10; i++) {
		pthread_t thread;

		flockfile(nowhere);
		pthread_create(&thread, NULL, print_once, NULL);
		work(3000);
		usleep(2000);
		CHECK_EQUAL(psample_poll(ps, 0), 0);
		CHECK_EQUAL(psample_reset(ps) + psample_stop(ps) +
				    psample_start(ps),
			    0);
		funlockfile(nowhere);
		pthread_join(thread, NULL);
	}
	psample_close(ps);
}

static void ignore(int signal)
{
	(void)signal;
}

static void *run(void *unused)
{
	CHECK_EQUAL(psample_run(ps), 0);
	return unused;
}

static void signals_do_not_end_a_run(void)
{
	const struct sigaction interrupting = { .sa_handler = ignore };
	pthread_t thread;

	sigaction(SIGUSR1, &interrupting, NULL);
	begin((struct psample_config){ .stacks = 1 });
	pthread_create(&thread, NULL, run, NULL);
	for (int i = 0; i < 100; i++) {
		work(300);
		pthread_kill(thread, SIGUSR1);
	}
	CHECK_EQUAL(pthread_tryjoin_np(thread, NULL), EBUSY);
	CHECK_EQUAL(psample_stop(ps), 0);
	pthread_join(thread, NULL);
	psample_close(ps);
}

static void saving_keeps_the_profile(void)
{
	begin((struct psample_config){ .last_ms = 60000 });
	work(20000);
	CHECK_EQUAL(psample_stop(ps), 0);
	CHECK_EQUAL(psample_save(ps, write_nowhere, NULL), 0);
	CHECK(samples() > 0);
	CHECK_EQUAL(samples_in_profile(), samples());
	psample_close(ps);
}

static long allocations, releases, failing;

static void *allocate(void *context, size_t size)
{
	return (void)context, ++allocations == failing ? NULL : malloc(size);
}

static void release(void *context, void *pointer)
{
	(void)context;
	releases++;
	free(pointer);
}

/* LeakSanitizer checks the first half. */
static void either_of_allocate_and_release_may_be_left_out(void)
{
	begin((struct psample_config){ .allocate = allocate });
	still_works_and_end();
	begin((struct psample_config){ .release = release });
	still_works_and_end();
	CHECK(allocations > 0 && releases > 0);
}

static long write_file(void *file, const void *data, size_t size)
{
	return (long)fwrite(data, 1, size, file);
}

/*
 * Leaves a capture, for test_host.py to read, of each run that claims success.
 */
static void fail_each_allocation(unsigned last_ms)
{
	for (failing = 1, allocations = 1; allocations >= failing - 1;
	     failing++) {
		FILE *file = fopen("draft", "w");
		const struct psample_config config = {
			.event = "cpu-clock:u",
			.frequency = 4000,
			.stacks = 1,
			.ring_pages = 64,
			.last_ms = last_ms,
			.write = last_ms ? NULL : write_file,
			.allocate = allocate,
			.context = file
		};
		char name[64];
		int error;

		allocations = 0;
		error = psample_open(&ps, &config);
		if (!error) {
			error = psample_start(ps);
			work(2000);
			error |= psample_finish(ps);
			error |= last_ms ? psample_save(ps, write_file, file) :
					   0;
			sprintf(name, "%u-%ld-%lu.data", last_ms, failing,
				(unsigned long)samples());
		}
		psample_close(ps);
		fclose(file);
		if (!error)
			rename("draft", name);
	}
}

static void a_failed_allocation_damages_no_capture_in_silence(void)
{
	fail_each_allocation(0);
	fail_each_allocation(60000);
}

static long fail_later(void *room, const void *data, size_t size)
{
	return (void)data,
	       (*(long *)room -= (long)size) < 0 ? -ENOSPC : (long)size;
}

static void a_failed_write_is_an_error(void)
{
	for (long room = 0, limit = 0; room <= 0; limit += 60) {
		const struct psample_config config = { .write = fail_later,
						       .context = &room };
		int error;

		room = limit;
		error = psample_open(&ps, &config);
		if (!error) {
			psample_start(ps);
			work(3000);
			error = psample_finish(ps);
		}
		psample_close(ps);
		CHECK_EQUAL(error, room < 0 ? -ENOSPC : 0);
	}
}

int main(void)
{
	nowhere = fopen("/dev/null", "w");
	RUN(a_thread_may_be_cancelled_in_any_call);
	RUN(a_child_may_close_it_whatever_the_threads_did);
	RUN(a_stream_may_be_locked_while_another_thread_prints);
	RUN(signals_do_not_end_a_run);
	RUN(saving_keeps_the_profile);
	RUN(either_of_allocate_and_release_may_be_left_out);
	RUN(a_failed_allocation_damages_no_capture_in_silence);
	RUN(a_failed_write_is_an_error);
	return check_failures != 0;
}
