#include "profile.h"

static int psample_profile_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_profile *profile = (struct psample_profile *)stage;
	struct psample_tree *tree = &profile->tree;

	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		if (!record->stack_id)
			psample_tree_place(tree, record);
		if (PSAMPLE_WITH_RARE && !profile->only_stacks)
			psample_tree_count(tree, record);
		if (!record->stack_id)
			psample_tell(&stage->setup->log, PSAMPLE_WARNING,
				     PSAMPLE_DIAG_PROFILE_FULL);
#ifndef PSAMPLE_CORE
	} else if (record->type == PSAMPLE_RECORD_MARK) {
		psample_tree_mark(tree);
#endif
	} else if ((record->type == PSAMPLE_RECORD_RESET &&
		    !profile->captured) ||
		   record->type == PSAMPLE_RECORD_CLOSE) {
		psample_tree_free(tree);
		psample_tree_init(tree, &stage->setup->memory);
	}
	return 1;
}

struct psample_profile *psample_add_profile(struct psample_setup *setup)
{
	struct psample_profile *profile =
		(struct psample_profile *)psample_add_stage(
			setup, PSAMPLE_AT_PROFILE, psample_profile_take,
			sizeof(*profile));

	if (profile) {
		psample_tree_init(&profile->tree, &setup->memory);
		profile->naming.memory = &setup->memory;
		profile->naming.log = &setup->log;
	}
	return profile;
}

void psample_profile_name(struct psample_profile *profile)
{
	const struct psample_stack *stack;
	uint32_t id;

	for (id = 1; (stack = psample_stack_at(&profile->tree, id)); id++)
		psample_naming_want(&profile->naming, stack->module,
				    stack->address);
	while (psample_naming_step(&profile->naming))
		;
}

/* Fills @frames with the stack @id. Returns whether there was room. */
static int psample_load_frames(struct psample_profile *profile, uint32_t id,
			       struct psample_array *frames)
{
	struct psample_frame frame = { "[other]", NULL, 0 };
	struct psample_function function;

	frames->count = 0;
	do {
		const struct psample_stack *stack =
			psample_stack_at(&profile->tree, id);

		if (stack) {
			frame.module = stack->module->path;
			frame.function = psample_name_at(
				stack->module, stack->address, &function);
			frame.address = stack->address;
			id = stack->caller;
		}
		if (!psample_array_append(&profile->stage.setup->memory, frames,
					  &frame, sizeof(frame), 1))
			return 0;
	} while (PSAMPLE_WITH_STACKS && id);
	return 1;
}

int psample_profile_walk(struct psample_profile *profile,
			 psample_sample_fn *visit, void *context)
{
	struct psample_array frames = { NULL, 0, 0 };
	const struct psample_count *count;
	struct psample_record sample;
	uint32_t i;

	memset(&sample, 0, sizeof(sample));
	for (i = 0; (count = psample_count_at(&profile->tree.counts, i)) &&
		    psample_load_frames(profile, count->key.stack, &frames);
	     i++) {
		const struct psample_tree_thread *thread =
			(const struct psample_tree_thread *)psample_table_at(
				&profile->tree.threads, count->key.thread);

		sample.count = count->count;
		sample.weight = count->weight;
		sample.event = count->key.event;
		sample.cpu = count->key.cpu;
		sample.state = (enum psample_state)count->key.state;
		sample.comm = thread ? thread->comm : NULL;
		sample.pid = thread ? thread->pid : 0;
		sample.tid = thread ? thread->tid : 0;
		sample.frames = (const struct psample_frame *)frames.items;
		sample.depth = frames.count;
		if (sample.count)
			psample_show(profile->stage.setup, &sample, visit,
				     context);
	}
	psample_array_free(&profile->stage.setup->memory, &frames);
	return count ? -ENOMEM : 0;
}
