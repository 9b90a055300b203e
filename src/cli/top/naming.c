/*
 * Nearly every screen meets a new function of the kernel, and reading its names
 * for each would take a fifth of a slow core.
 */
#include "naming.h"

#include "cli/measure/run.h"

enum {
	REST = 40, /* times as long as the last reading took */
	/* Nameless code cannot wait if it takes a 20th of a CPU. */
	URGENT = 20
};

static bool is_kernel(const struct psample_module *module)
{
	return module->kind == PSAMPLE_KIND_KERNEL ||
	       module->kind == PSAMPLE_KIND_KERNEL_MODULE;
}

static void want_names(struct psample_profile *profile, bool of_kernel)
{
	const struct psample_stack *stack;

	for (uint32_t id = 1; (stack = psample_stack_at(&profile->tree, id));
	     id++)
		if (is_kernel(stack->module) == of_kernel)
			psample_naming_want(&profile->naming, stack->module,
					    stack->address);
}

static void weigh_nameless(void *sum, const struct psample_sample *sample)
{
	if (sample->state != PSAMPLE_STATE_USER && !sample->frames->function)
		*(uint64_t *)sum += sample->weight;
}

void begin_naming(struct naming *naming, uint64_t interval)
{
	struct psample_profile *profile = naming->profile;
	uint64_t nameless = 0;

	want_names(profile, false);
	go_on_naming(naming, UINT64_MAX);
	psample_profile_walk(profile, weigh_nameless, &nameless);
	if (nameless * URGENT < interval &&
	    psample_is_clock(profile->stage.setup->events) &&
	    psample_now(PSAMPLE_MONOTONIC) < naming->rests_until)
		return;
	want_names(profile, true);
	naming->began = psample_now(PSAMPLE_THREAD_TIME);
}

bool go_on_naming(struct naming *naming, uint64_t until_ms)
{
	while (psample_naming_step(&naming->profile->naming))
		if (until_ms != UINT64_MAX && now_ms() > until_ms)
			return false;
	if (naming->began)
		naming->rests_until = psample_now(PSAMPLE_MONOTONIC) +
				      REST * (psample_now(PSAMPLE_THREAD_TIME) -
					      naming->began);
	naming->began = 0;
	return true;
}
