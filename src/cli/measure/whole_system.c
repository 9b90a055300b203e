/* The stage that tells whose time is whose, when all CPUs are sampled. */
#include "lib/kernel/parse.h"
#include "lib/stacks/stacks.h"
#include "run.h"

enum {
	MAX_KERNEL_FRAMES = 127
};

struct whole_system {
	struct psample_stage stage;
	struct psample_walker *walker;
	uint32_t own_pid;
	bool has_chains; /* which no other stage reads */
	struct psample_frame frames[MAX_KERNEL_FRAMES + 1];
};

/* The chain starts with a marker and with the sample's own address. */
static void add_callers(struct whole_system *self,
			struct psample_record *record)
{
	struct psample_cursor cur =
		psample_cursor_over(record->rest, record->rest_size);

	self->frames[0] = record->frames[0];
	record->frames = self->frames;
	record->depth = 1;
	psample_skip(&cur, 3 * sizeof(uint64_t));
	while (psample_more(&cur) && record->depth < MAX_KERNEL_FRAMES)
		psample_locate_kernel(&self->walker->kernel,
				      &self->stage.setup->log,
				      psample_take64(&cur) - 1,
				      &self->frames[record->depth++]);
}

/* Our own functions are of no interest, and a board's psample has no names. */
static void label_own_code(struct whole_system *self,
			   struct psample_record *record)
{
	const struct psample_module *label =
		psample_module_named(&self->walker->tracker->modules,
				     PSAMPLE_KIND_LABEL, "[psample itself]", 0);
	unsigned depth = 0;

	for (; depth < PSAMPLE_MIN(record->depth, MAX_KERNEL_FRAMES); depth++) {
		unsigned kind =
			psample_module_of(record->frames[depth].module)->kind;

		if (kind != PSAMPLE_KIND_KERNEL &&
		    kind != PSAMPLE_KIND_KERNEL_MODULE)
			break;
		self->frames[depth] = record->frames[depth];
	}
	if (!label || depth == record->depth)
		return;
	self->frames[depth] = (struct psample_frame){ .module = label->path };
	record->frames = self->frames;
	record->depth = depth + 1;
}

static int take(struct psample_stage *stage, struct psample_record *record)
{
	struct whole_system *self = (struct whole_system *)stage;

	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return 1;
	if (self->has_chains && record->state != PSAMPLE_STATE_USER &&
	    !self->walker->kernel.hidden)
		add_callers(self, record);
	if (record->pid == self->own_pid)
		label_own_code(self, record);
	return 1;
}

void add_whole_system_stage(struct psample_parts *parts)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct psample_perf_event_attr attr = parts->perf.attr;
	struct whole_system *self = psample_add_stage(
		setup, PSAMPLE_AT_WALKER + 1, take, sizeof(*self));

	if (!self)
		return;
	self->walker = parts->profile->context;
	self->own_pid = (uint32_t)getpid();
	attr.sample_type |= PSAMPLE_PERF_SAMPLE_CALLCHAIN;
	attr.exclude_callchain_user = 1;
	self->has_chains = !setup->stacks &&
			   psample_perf_adopt(&parts->perf, &attr);
}
