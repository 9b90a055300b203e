/*
 * The backlog, between a made-up source and a stage that checks what arrives.
 */
#include <stdlib.h>

#include "check.h"
#include "lib/stacks/stacks.h"

enum {
	COPY = 8192,
	PERIOD = 1000
};

static struct psample_pipeline pipeline;
static struct psample_source source;
static struct psample_walker walker;
static struct seen {
	uint64_t walks, samples[2], weight, names, time;
	unsigned interruptions_left, warnings;
} seen;

static int take(struct psample_stage *stage, struct psample_record *record)
{
	const struct psample_snapshot *snapshot;

	(void)stage;
	if (record->type > PSAMPLE_RECORD_COMM)
		return 1;
	CHECK(record->time >= seen.time);
	seen.time = record->time;
	if (record->type == PSAMPLE_RECORD_COMM) {
		CHECK_TEXT(record->comm, "name");
		seen.names++;
		return 1;
	}
	if (seen.interruptions_left && walker.deadline != UINT64_MAX) {
		seen.interruptions_left--;
		walker.interrupted = 1;
		return 0;
	}
	snapshot = &record->stack->snapshot;
	CHECK_EQUAL(*record->stack->chain, record->time);
	CHECK_EQUAL(snapshot->stack[0], (uint8_t)record->time);
	CHECK_EQUAL(snapshot->stack[snapshot->stack_size - 1],
		    (uint8_t)record->time);
	seen.walks++;
	seen.samples[record->ip] += record->count;
	seen.weight += record->weight;
	return 1;
}

static void note(void *context, int error, const char *message)
{
	(void)context;
	seen.warnings += !error && strstr(message, "fell behind");
}

static void begin(void)
{
	struct psample_setup *setup = &pipeline.setup;

	memset(&pipeline, 0, sizeof(pipeline));
	memset(&seen, 0, sizeof(seen));
	pipeline.source = &source;
	/* The poll has used up its time. */
	pipeline.looked_at = pipeline.deadline = PSAMPLE_POLL_TIME;
	setup->memory.limit = 8 << 20;
	setup->nr_events = 1;
	setup->nr_cpus = 1 << 20; /* so that one is always free */
	setup->log.words = psample_words;
	setup->log.print = note;
	walker.stage.setup = setup;
	psample_add_backlog(&pipeline, &walker, COPY + 8);
	psample_add_stage(setup, PSAMPLE_AT_WALKER, take,
			  sizeof(struct psample_stage));
}

/* Of three threads; three in ten are in function 1. Returns how many are. */
static uint64_t push_samples(unsigned count)
{
	static uint32_t state = 1;
	uint64_t in_one = 0;
	uint8_t bytes[COPY];

	while (count--) {
		struct psample_raw_stack stack = { .chain = &pipeline.now,
						   .chain_length = 1 };
		struct psample_record record = { .count = 1,
						 .weight = PERIOD,
						 .stack = &stack };

		state = state * 1664525 + 1013904223;
		record.time = ++pipeline.now;
		record.tid = (state >> 8) % 3;
		in_one += record.ip = (state >> 20) % 10 < 3;
		stack.snapshot.word = 8;
		stack.snapshot.stack =
			memset(bytes, (uint8_t)record.time, COPY);
		stack.snapshot.stack_size = (state >> 12) % COPY + 1;
		psample_push(pipeline.setup.stages, &record);
	}
	return in_one;
}

static void push_name(void)
{
	char name[] = "name";
	struct psample_record record = { .type = PSAMPLE_RECORD_COMM,
					 .time = pipeline.now,
					 .comm = name };

	psample_push(pipeline.setup.stages, &record);
	name[0] = '\0';
}

static void end(void)
{
	struct psample_setup *setup = &pipeline.setup;

	psample_broadcast(&pipeline, PSAMPLE_RECORD_STOP);
	psample_broadcast(&pipeline, PSAMPLE_RECORD_CLOSE);
	psample_free(&setup->memory, setup->stages->next);
	psample_free(&setup->memory, setup->stages);
	CHECK_EQUAL(setup->memory.used, 0);
}

static void records_wait_and_then_arrive_once_and_in_order(void)
{
	uint64_t in_one;

	begin();
	in_one = push_samples(100);
	push_name();
	CHECK_EQUAL(seen.walks + seen.names, 0);
	CHECK_EQUAL(psample_announce(pipeline.setup.stages, PSAMPLE_RECORD_WORK,
				     0),
		    1);
	seen.interruptions_left = 5;
	CHECK_EQUAL(psample_announce(pipeline.setup.stages, PSAMPLE_RECORD_WORK,
				     UINT64_MAX - 1),
		    0);
	CHECK(seen.walks == 100 && seen.names == 1 && !seen.interruptions_left);
	CHECK_EQUAL(seen.samples[1], in_one);
	end();
	CHECK_EQUAL(seen.warnings, 0);
}

static void an_overload_thins_walks_and_keeps_counts_and_shares(void)
{
	uint64_t in_one = 0;

	begin();
	for (int i = 0; i < 100; i++) {
		in_one += push_samples(2000);
		push_name();
	}
	end();
	CHECK_EQUAL(seen.samples[0] + seen.samples[1], 200000);
	CHECK_EQUAL(seen.weight, 200000 * PERIOD);
	CHECK(seen.names == 100 && seen.warnings == 1 && seen.walks < 20000);
	CHECK(llabs((long long)seen.samples[1] - (long long)in_one) <
	      200000 / 25);
}

int main(void)
{
	RUN(records_wait_and_then_arrive_once_and_in_order);
	RUN(an_overload_thins_walks_and_keeps_counts_and_shares);
	return check_failures != 0;
}
