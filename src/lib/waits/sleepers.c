/* A thread that is asleep from the start may never be heard from. */
#include "../base/format.h"
#include "../kernel/proc.h"
#include "waits.h"

struct psample_sleepers {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	uint32_t stack_bytes; /* the room for them follows */
};

/* "syscall" ends with the stack pointer and the pc of a thread that sleeps. */
static void psample_sample_sleeper(struct psample_sleepers *sleepers,
				   struct psample_record sample)
{
	struct psample_raw_stack stack;
	struct psample_snapshot *snapshot = &stack.snapshot;
	uint64_t sp = 0;
	const char *at;
	char text[256];

	psample_read_text(psample_open_task_file(sample.pid, sample.tid,
						 "syscall"),
			  text, sizeof(text));
	for (at = text; (at = strchr(at, 'x'));) {
		at++;
		sp = sample.ip;
		sample.ip = psample_parse(&at, 16);
	}
	if (!sample.ip)
		return;
	memset(&stack, 0, sizeof(stack));
	psample_guess_machine(sleepers->tracker, &sample, sample.ip, snapshot);
	if (PSAMPLE_WITH_UNWIND && sleepers->stack_bytes &&
	    psample_snapshot_set_sp_pc(snapshot, sp, sample.ip)) {
		snapshot->stack = (const uint8_t *)(sleepers + 1);
		snapshot->stack_size = (uint32_t)psample_read_memory(
			sample.tid, sp, sleepers + 1, sleepers->stack_bytes);
		snapshot->cut = snapshot->stack_size == sleepers->stack_bytes;
	}
	sample.type = PSAMPLE_RECORD_SAMPLE;
	sample.stack = &stack;
	psample_push(sleepers->stage.next, &sample);
}

static int psample_sleepers_take(struct psample_stage *stage,
				 struct psample_record *record)
{
	const char *cpus = stage->setup->cpus;
	struct psample_record asleep;

	if (record->type != PSAMPLE_RECORD_FOUND ||
	    record->state != PSAMPLE_STATE_USER || record->misc == 'R')
		return 1;
	asleep = *record;
	asleep.event = PSAMPLE_TRACKING;
	asleep.cpu = cpus ? psample_next_cpu(cpus, -1) : 0;
	psample_sample_sleeper((struct psample_sleepers *)stage, asleep);
	asleep.type = PSAMPLE_RECORD_SWITCH;
	asleep.event = 0;
	asleep.misc = PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT;
	psample_push(stage->next, &asleep);
	return 1;
}

void psample_add_sleepers(struct psample_tracker *tracker, uint32_t stack_bytes)
{
	struct psample_sleepers *sleepers =
		(struct psample_sleepers *)psample_add_stage(
			tracker->stage.setup, PSAMPLE_AT_TRACKER + 1,
			psample_sleepers_take, sizeof(*sleepers) + stack_bytes);

	if (sleepers) {
		sleepers->tracker = tracker;
		sleepers->stack_bytes = stack_bytes;
	}
}
