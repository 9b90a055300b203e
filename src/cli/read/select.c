/* Turns the frames and counts that were read into what a report is about. */
#include "select.h"

#include "idle.h"

/* A name with commas of its own, as templates have, is found too. */
static bool lists(const char *list, const char *name, size_t size)
{
	for (const char *item = list; item; item = strchr(item, ',')) {
		item += *item == ',';
		if (!strncmp(item, name, size) &&
		    (!item[size] || item[size] == ','))
			return true;
	}
	return false;
}

static bool lists_name(const char *list, const char *name)
{
	return lists(list, name, strlen(name));
}

bool lists_function(const char *list, const struct function *function)
{
	const char *name = function->name;

	for (const char *at = name; *at && (at = strchr(at + 1, '('));)
		if (lists(list, name, (size_t)(at - name)))
			return true;
	return lists_name(list, name);
}

static bool lists_module(const char *list, const struct module *module)
{
	return lists_name(list, module->path) ||
	       lists_name(list, base_name(module->path)) ||
	       (module->kind == PSAMPLE_KIND_KERNEL &&
		lists_name(list, "[kernel.kallsyms]"));
}

static const char *function_name(struct profile *profile,
				 const struct frame *frame)
{
	const struct module *module = module_at(profile, frame->module);
	bool hidden = is_kernel(module) && !module->has_base && !frame->address;

	if (frame->name)
		return frame->name;
	if (module->kind == PSAMPLE_KIND_LABEL || hidden)
		return module->path;
	return profile_format(profile, "%s+0x%llx", base_name(module->path),
			      ULL(frame->start == NO_START ? frame->address :
							     frame->start));
}

static void form_function(struct profile *profile, struct frame *frame,
			  const struct filter *filter)
{
	const struct module *module = module_at(profile, frame->module);
	const struct function key = { .name = function_name(profile, frame),
				      .path = module->path };
	struct function *function;

	frame->function = table_add(&profile->functions, &key);
	function = function_at(profile, frame->function);
	if (function->module)
		return;
	function->module = frame->module;
	function->kernel = is_kernel(module);
	function->unnamed = !frame->name && key.name != key.path;
	function->wanted =
		(!filter->modules || lists_module(filter->modules, module)) &&
		(!filter->functions ||
		 lists_function(filter->functions, function));
}

static bool wants_number(const char *list, uint32_t number)
{
	return !list || in_numbers(list, number) > 0;
}

/* As in the tables, waiting belongs to the last function in user space. */
static const struct function *owner(const struct profile *profile,
				    const struct count *count)
{
	uint32_t id = count->state > PSAMPLE_STATE_IDLE ? count->stack : 0;

	while (id &&
	       function_at(profile, stack_at(profile, id)->function)->kernel)
		id = stack_at(profile, id)->caller;
	return function_at(profile,
			   stack_at(profile, id ? id : count->stack)->function);
}

static bool wants(const struct profile *profile, const struct filter *filter,
		  const struct count *count)
{
	const struct thread *thread = thread_at(profile, count->thread);

	return owner(profile, count)->wanted &&
	       (!filter->states || filter->states >> count->state & 1) &&
	       (!filter->comms || lists_name(filter->comms, thread->comm)) &&
	       wants_number(filter->pids, thread->pid) &&
	       wants_number(filter->tids, thread->tid) &&
	       wants_number(filter->cpus, count->cpu);
}

static int compare_cpus(const void *left, const void *right)
{
	const struct cpu *a = left, *b = right;

	return COMPARE(a->number, b->number);
}

static void total_cpus(struct profile *profile, const struct filter *filter)
{
	struct psample_array *cpus = &profile->cpus.array;
	struct cpu *kept = cpus->items;
	uint32_t nr_kept = 0;

	FOR_EACH(const struct count, count, &profile->counts)
		if (count->state <= PSAMPLE_STATE_IDLE)
			((struct cpu *)table_item(&profile->cpus, &count->cpu))
				->samples[count->state] += count->count;
	FOR_EACH(const struct cpu, cpu, &profile->cpus)
		if (wants_number(filter->cpus, cpu->number))
			kept[nr_kept++] = *cpu;
	cpus->count = nr_kept;
	psample_sort(kept, nr_kept, sizeof(*kept), compare_cpus);
}

static void explain_emptiness(struct profile *profile)
{
	if (all_in(profile->unfiltered))
		profile_warn(
			profile,
			"no sample passes the filters; --sort lists what there is");
	else if (profile->recorded)
		profile_warn(
			profile,
			"no samples in that time; widen --time, or record with --timeline to select less than a second");
	else if (!profile->damaged && !profile->nr_warnings)
		profile_warn(
			profile,
			"no samples: the target hardly ran; record for longer, with a higher -F, or with --off-cpu to see it wait");
}

/* From here on, counts and CPUs are plain lists, and no longer hashed. */
void profile_select(struct profile *profile, const struct filter *filter)
{
	struct count *kept = profile->counts.array.items;
	uint32_t nr_kept = 0;

	FOR_EACH(struct frame, frame, &profile->frames) {
		form_function(profile, frame, filter);
		frame->self = 0;
	}
	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		struct stack *stack = stack_at(profile, id);

		stack->function = frame_at(profile, stack->frame)->function;
	}
	find_interrupt_work(profile);
	total_cpus(profile, filter);
	FOR_EACH(struct count, count, &profile->counts) {
		profile->unfiltered[count->state] += count->count;
		if (!wants(profile, filter, count))
			continue;
		profile->selected[count->state] += count->count;
		frame_at(profile, stack_at(profile, count->stack)->frame)
			->self += count->count;
		/* The first captures were read before we knew how many came. */
		count->thread = profile_thread(
			profile, *thread_at(profile, count->thread));
		kept[nr_kept++] = *count;
	}
	profile->counts.array.count = nr_kept;
	if (!nr_kept)
		explain_emptiness(profile);
}
