/*
 * Keeps a console's capture within what its line carries. The bytes go on new
 * stacks, so while the line is behind only every nth of those is kept, and
 * stands in for the ones after it. Known stacks are counted as ever. The n is
 * chosen before the stack is looked at, which leaves shares true.
 */
#include "capture.h"

enum {
	/* Three quarters of what 115200 baud carries, in bytes a second. */
	PSAMPLE_LINE_RATE = 4800,
	PSAMPLE_LINE_CREDIT = 2 * PSAMPLE_LINE_RATE, /* saved up, at most */
	PSAMPLE_LAG_PER_STRIDE = 256,		     /* bytes */
	PSAMPLE_MAX_STRIDE = 16,
	PSAMPLE_BYTES_PER_COUNT = 6, /* with its share of frames and names */
	PSAMPLE_NR_STAND_INS = 32
};

struct psample_stand_in {
	uint32_t tid, kind, thread_id, stack_id, uses_left;
	const char *span;
};

struct psample_pacer {
	struct psample_stage stage;
	const struct psample_capture *capture;
	uint64_t idle; /* bytes that the line could have carried, and had not */
	uint64_t thinned, epoch_start;
	struct psample_stand_in stand_ins[PSAMPLE_NR_STAND_INS];
};

/* In bytes, with a guess at those of the open slice. */
static uint64_t psample_line_lag(struct psample_pacer *pacer, uint64_t time)
{
	const struct psample_capture *capture = pacer->capture;
	uint32_t stacks = capture->profile->tree.stacks.array.count;
	uint64_t carried = (time - pacer->stage.setup->origin) /
			   (PSAMPLE_SECOND / PSAMPLE_LINE_RATE);
	uint64_t used = pacer->idle + capture->writer.total + stacks -
			PSAMPLE_MIN(stacks, capture->epoch.stacks) +
			(uint64_t)capture->slice.counts.table.array.count *
				PSAMPLE_BYTES_PER_COUNT;

	/* A short run may borrow what a longer one could have saved. */
	carried = PSAMPLE_MAX(carried, (uint64_t)PSAMPLE_LINE_CREDIT);
	if (carried > used + PSAMPLE_LINE_CREDIT)
		pacer->idle += carried - used - PSAMPLE_LINE_CREDIT;
	return used > carried ? used - carried : 0;
}

static void psample_pace_sample(struct psample_pacer *pacer,
				struct psample_record *sample)
{
	struct psample_tree *tree = &pacer->capture->profile->tree;
	uint32_t kind = sample->event * 2 + sample->state;
	struct psample_stand_in *last =
		&pacer->stand_ins[(sample->tid * 5 + kind) %
				  PSAMPLE_NR_STAND_INS];
	uint64_t lag;

	if (psample_tree_descend(tree, sample, 1))
		return;
	if (last->uses_left && last->tid == sample->tid && last->kind == kind &&
	    last->span == sample->span) {
		last->uses_left--;
		sample->thread_id = last->thread_id;
		sample->stack_id = last->stack_id;
		pacer->thinned += sample->count;
		return;
	}
	lag = psample_line_lag(pacer, sample->time);
	psample_tree_place(tree, sample);
	last->tid = sample->tid;
	last->kind = kind;
	last->span = sample->span;
	last->thread_id = sample->thread_id;
	last->stack_id = sample->stack_id;
	last->uses_left = (uint32_t)PSAMPLE_MIN(lag / PSAMPLE_LAG_PER_STRIDE,
						PSAMPLE_MAX_STRIDE - 1u);
}

static int psample_pacer_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_pacer *pacer = (struct psample_pacer *)stage;
	enum psample_record_type type = record->type;

	/* IDs hold for an epoch, and for a thread under one name. */
	if (pacer->epoch_start != pacer->capture->epoch_start ||
	    type == PSAMPLE_RECORD_COMM || type == PSAMPLE_RECORD_SLICE ||
	    type == PSAMPLE_RECORD_RESET)
		memset(pacer->stand_ins, 0, sizeof(pacer->stand_ins));
	pacer->epoch_start = pacer->capture->epoch_start;
	if (type == PSAMPLE_RECORD_SAMPLE &&
	    record->state <= PSAMPLE_STATE_KERNEL)
		psample_pace_sample(pacer, record);
	if (type == PSAMPLE_RECORD_FINISH && pacer->thinned)
		psample_say_counts(&stage->setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_LINE_SLOW, "", pacer->thinned,
				   0);
	return 1;
}

void psample_pace_console(const struct psample_capture *capture)
{
	struct psample_pacer *pacer = (struct psample_pacer *)psample_add_stage(
		capture->stage.setup, PSAMPLE_AT_PROFILE - 1,
		psample_pacer_take, sizeof(*pacer));

	if (pacer)
		pacer->capture = capture;
}
