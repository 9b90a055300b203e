/*
 * Stages alone: made-up records go in, and a last stage keeps what comes out.
 */
#include "lib/guards/books.h"
#include "lib/pipeline/tracker.h"
#include "lib/profile/profile.h"

#include "check.h"

/* Above any pid, so that /proc knows nothing of them. */
enum {
	PARENT = 5000001,
	CHILD
};

static struct psample_setup setup;
static struct psample_record last;
static uint64_t unsampled[3]; /* on no CPU in particular, and on each */
static uint64_t counted[2];
static unsigned nr_messages;
static char message[400];

static int keep(struct psample_stage *stage, struct psample_record *record)
{
	(void)stage;
	last = *record;
	if (record->type == PSAMPLE_RECORD_UNSAMPLED)
		unsampled[record->cpu + 1] += record->weight;
	return 1;
}

static void note_message(void *context, int error, const char *text)
{
	(void)context, (void)error;
	nr_messages++;
	snprintf(message, sizeof(message), "%s", text);
}

static void set_up(const char *events)
{
	const int pids[] = { PARENT, 0 };
	const struct psample_config config = { .event = events, .pids = pids };

	setup = (struct psample_setup){ .memory.limit = 1 << 20,
					.nr_cpus = 2,
					.log = { psample_words,
						 note_message } };
	CHECK(!psample_set_up(&setup, &config));
	psample_add_stage(&setup, PSAMPLE_AT_PROFILE + 1, keep,
			  sizeof(struct psample_stage));
	memset(unsampled, 0, sizeof(unsampled));
	nr_messages = 0;
}

static void tear_down(void)
{
	psample_announce(setup.stages, PSAMPLE_RECORD_CLOSE, 0);
	for (struct psample_stage *next; setup.stages; setup.stages = next) {
		next = setup.stages->next;
		psample_free(&setup.memory, setup.stages);
	}
	psample_array_free(&setup.memory, &setup.targets);
	CHECK_EQUAL(setup.memory.used, 0);
}

#define PUSH(what, ...)                                                        \
	psample_push(setup.stages,                                             \
		     &(struct psample_record){ .type = PSAMPLE_RECORD_##what,  \
					       __VA_ARGS__ })

static void execute(uint32_t pid, const char *comm, const char *path,
		    uint64_t time)
{
	PUSH(COMM, .pid = pid, .tid = pid, .time = time, .comm = comm,
	     .misc = PSAMPLE_PERF_RECORD_MISC_COMM_EXEC);
	PUSH(MMAP, .pid = pid, .tid = pid, .time = time,
	     .mmap = { 0x1000, 0x2000, 0, path });
}

static const char *sampled_in(uint32_t pid, uint64_t time)
{
	PUSH(SAMPLE, .pid = pid, .tid = pid, .time = time, .ip = 0x1234,
	     .count = 1, .weight = time);
	return last.frames->module;
}

static void the_tracker_follows_fork_and_exec(void)
{
	set_up(NULL);
	psample_add_tracker(&setup);
	execute(PARENT, "sh", "/no/sh", 10);
	PUSH(FORK, .pid = CHILD, .tid = CHILD, .parent_pid = PARENT,
	     .parent_tid = PARENT, .time = 20);
	CHECK_TEXT(sampled_in(CHILD, 21), "/no/sh");
	CHECK_TEXT(last.comm, "sh");
	CHECK_EQUAL(last.frames->address, 0x234);
	execute(CHILD, "grep", "/no/grep", 30);
	CHECK_TEXT(sampled_in(CHILD, 31), "/no/grep");
	CHECK_TEXT(last.comm, "grep");
	CHECK_TEXT(sampled_in(PARENT, 32), "/no/sh");
	tear_down();
}

static void after_a_loss_code_that_cannot_be_checked_has_no_name(void)
{
	set_up(NULL);
	psample_add_tracker(&setup);
	execute(PARENT, "sh", "/no/sh", 10);
	PUSH(LOST, .time = 15, .count = 9, .only_samples = 1);
	CHECK_TEXT(sampled_in(PARENT, 16), "/no/sh");
	PUSH(LOST, .time = 20, .count = 1);
	CHECK_TEXT(sampled_in(PARENT, 21), "[unknown]");
	execute(PARENT, "sh", "/no/sh", 30);
	CHECK_TEXT(sampled_in(PARENT, 31), "/no/sh");
	tear_down();
}

static void swapped_code_stays_in_doubt_once_its_process_has_gone(void)
{
	set_up(NULL);
	psample_add_tracker(&setup);
	execute(PARENT, "app", "/no/one.so", 10);
	PUSH(MMAP, .pid = PARENT, .tid = PARENT, .time = 11,
	     .mmap = { 0x1000, 0x2000, 0, "/no/two.so" });
	CHECK_TEXT(sampled_in(PARENT, 12), "/no/two.so");
	/* An overflow that began before that mapping may have outlasted it. */
	PUSH(LOST, .time = 9);
	CHECK_TEXT(sampled_in(PARENT, 13), "[unknown]");
	CHECK_TEXT(sampled_in(PARENT, 14), "[unknown]");
	tear_down();
}

static void add_up(void *sums, const struct psample_sample *sample)
{
	((uint64_t *)sums)[0] += sample->count;
	((uint64_t *)sums)[1] += sample->weight;
}

static void the_profile_prints_shares_by_weight(void)
{
	struct psample_array text = { NULL, 0, 0 };
	struct psample_profile *profile;
	uint64_t sums[2] = { 0, 0 };

	set_up("page-faults");
	psample_add_tracker(&setup);
	profile = psample_add_profile(&setup);
	execute(PARENT, "a", "/no/often", 1);
	execute(CHILD, "b", "/no/heavy", 1);
	for (int i = 0; i < 5; i++)
		sampled_in(PARENT, 2);
	sampled_in(CHILD, 90);
	CHECK(!psample_profile_walk(profile, add_up, sums));
	CHECK(sums[0] == 6 && sums[1] == 100);
	CHECK(!psample_profile_print(profile, 1, &text));
	psample_array_append(&setup.memory, &text, "", 1, 1);
	CHECK(strstr(text.items, "\n 90.0%  90.0%        1  heavy+0x234 "));
	psample_array_free(&setup.memory, &text);
	tear_down();
}

static struct psample_counter read_counted(struct psample_source *source,
					   unsigned event, int cpu)
{
	(void)source, (void)event;
	return (struct psample_counter){ cpu < 0 ? counted[0] + counted[1] :
						   counted[cpu],
					 1, 1 };
}

static void balance(uint64_t on_first, uint64_t on_second)
{
	static struct psample_source source = { .read = read_counted,
						.ring_size = 4096 };

	set_up("page-faults/period=10/");
	psample_add_books(&setup, &source);
	counted[0] = on_first;
	counted[1] = on_second;
	for (int i = 0; i < 100; i++)
		PUSH(SAMPLE, .count = 1, .weight = 10);
	PUSH(FINISH, .time = 1);
	tear_down();
}

static void the_books_judge_each_cpu(void)
{
	balance(1009, 9);
	CHECK(!unsampled[0] && !unsampled[1] && !unsampled[2] && !nr_messages);
	balance(1009, 9000);
	CHECK(!unsampled[0] && !unsampled[1] && unsampled[2] == 9000);
	CHECK(strstr(message, "90% of the 1000 samples due for page-faults"));
}

static void a_warning_is_said_once_and_a_flood_ends(void)
{
	set_up(NULL);
	for (int i = 0; i < 10000; i++)
		psample_say(&setup.log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_CPU_OFFLINE, "", i % 2, 0);
	CHECK_EQUAL(nr_messages, 2);
	for (int i = 0; i < 10000; i++)
		psample_say(&setup.log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_CPU_OFFLINE, "", i, 0);
	CHECK_EQUAL(nr_messages, 32);
	psample_tell(&setup.log, PSAMPLE_WARNING, PSAMPLE_DIAG_NO_PROC);
	CHECK_EQUAL(nr_messages, 33);
	tear_down();
}

int main(void)
{
	RUN(the_tracker_follows_fork_and_exec);
	RUN(after_a_loss_code_that_cannot_be_checked_has_no_name);
	RUN(swapped_code_stays_in_doubt_once_its_process_has_gone);
	RUN(the_profile_prints_shares_by_weight);
	RUN(the_books_judge_each_cpu);
	RUN(a_warning_is_said_once_and_a_flood_ends);
	return check_failures != 0;
}
