/* Counts a trace in the profile, and shows it to the caller. */
#include "handle.h"

uint32_t psample_keep_trace(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	struct psample_place *places = profile->trace.places, *place;
	uint32_t stack = 0;

	if (!profile->trace.depth)
		places[profile->trace.depth++].module = NULL;
	for (place = places; place < places + profile->trace.depth; place++) {
		if (!place->module)
			place->module = profile->unknown;
		if (place->module->kind == PSAMPLE_KIND_LABEL)
			place->address = 0;
	}
	do {
		place--;
		stack = psample_tree_add_call(&profile->tree, stack,
					      place->module, place->address);
	} while (stack && place > places);
	return stack;
}

void psample_load_trace(struct psample *ps, const struct psample_tree *tree,
			uint32_t id)
{
	struct psample_trace *trace = &ps->profile.trace;
	const struct psample_tree_stack *stack;

	for (trace->depth = 0; (stack = psample_tree_stack_at(tree, id));
	     id = stack->caller) {
		trace->places[trace->depth].module = stack->module;
		trace->places[trace->depth++].address = stack->address;
	}
}

void psample_show_trace(struct psample *ps, struct psample_sample *sample)
{
	const struct psample_trace *trace = &ps->profile.trace;
	struct psample_frame *frames = ps->profile.frames;
	unsigned i;

	frames->module = "[other]";
	frames->function = NULL;
	frames->address = 0;
	for (i = 0; i < trace->depth; i++) {
		frames[i].module = trace->places[i].module->path;
		frames[i].function = NULL;
		frames[i].address = trace->places[i].address;
	}
	sample->frames = frames;
	sample->depth = PSAMPLE_MAX(trace->depth, 1u);
}

static uint32_t psample_keep_thread(struct psample_tree *tree,
				    struct psample_thread *thread)
{
	struct psample_tree_thread key;

	if (thread && !thread->tree_id) {
		key.pid = thread->pid;
		key.tid = thread->tid;
		memcpy(key.comm, thread->comm, sizeof(key.comm));
		thread->tree_id = psample_tree_add_thread(tree, &key);
	}
	return thread ? thread->tree_id : 0;
}

void psample_charge(struct psample *ps, struct psample_thread *thread,
		    uint32_t stack, struct psample_sample *sample)
{
	const struct psample_capture *capture = psample_capturing(ps);
	enum psample_slicing slicing = PSAMPLE_UNSLICED;
	struct psample_slice_entry entry;

	entry.key.thread = psample_keep_thread(&ps->profile.tree, thread);
	entry.key.stack = stack;
	entry.key.cpu = (uint16_t)sample->cpu;
	entry.key.state = (uint16_t)sample->state;
	entry.count = (uint32_t)sample->count;
	entry.time = 0;
	if (capture)
		slicing = capture->timeline ? PSAMPLE_TIMED : PSAMPLE_SLICED;
	if (slicing == PSAMPLE_TIMED && sample->time > ps->slice_start)
		entry.time =
			(uint32_t)((sample->time - ps->slice_start) / 1000);
	if (psample_tree_charge(&ps->profile.tree, entry, slicing))
		ps->stats[PSAMPLE_STAT_OTHER] += sample->count;
	if (!ps->on_sample)
		return;
	if (sample->state >= PSAMPLE_STATE_BLOCKED)
		psample_load_trace(ps, &ps->profile.tree, stack);
	sample->comm = thread ? thread->comm : "[other]";
	psample_show_trace(ps, sample);
	ps->on_sample(ps->context, sample);
}
