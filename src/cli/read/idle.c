#include "idle.h"

struct findings {
	struct stack_verdict verdict;
	bool has_names;
	uint32_t entry; /* the stack of the outermost frame of an interrupt */
};

static struct findings examine(const struct profile *profile,
			       const struct count *count)
{
	struct findings found = { 0 };

	if (count->state != PSAMPLE_STATE_KERNEL &&
	    count->state != PSAMPLE_STATE_IDLE)
		return found;
	for (uint32_t id = count->stack; id;
	     id = stack_at(profile, id)->caller) {
		struct function *function =
			function_at(profile, stack_at(profile, id)->function);

		if (!function->kernel)
			break;
		if (!function->role)
			function->role = role_of(function->name);
		/* A driver's code is work, even if it has lost its name. */
		found.has_names |= function->unnamed ?
					   strcmp(function->path, "[kernel]") !=
						   0 :
					   function->name != function->path;
		judge_frame(&found.verdict, function->name, function->role);
		if (ON_HOST && function->role >= ROLE_IRQ)
			found.entry = id;
	}
	return found;
}

static void add_to_handler(struct profile *profile, const struct count *count,
			   const struct stack_verdict *verdict)
{
	struct handler key = { .name = verdict->handler,
			       .context = verdict->context };
	struct handler *handler = table_item(&profile->handlers, &key);

	handler->count += count->count;
	handler->weight += count->weight;
}

static void add_interrupt(struct profile *profile, const struct count *count,
			  const struct stack_verdict *verdict)
{
	struct cpu *cpu = profile_cpu(profile, count->cpu);

	cpu->interrupt_counts[verdict->context] += count->count;
	cpu->interrupt_weights[verdict->context] += count->weight;
	if (ON_HOST)
		add_to_handler(profile, count, verdict);
}

static int compare_handlers(const void *left, const void *right)
{
	const struct handler *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(b->weight, a->weight) :
					strcmp(a->name, b->name);
}

void find_interrupt_work(struct profile *profile, const struct event *event)
{
	FOR_EACH_IN(struct count, count, &event->counts) {
		struct findings found = examine(profile, count);

		if (found.verdict.context && event == profile->event)
			add_interrupt(profile, count, &found.verdict);
		if (count->state != PSAMPLE_STATE_IDLE)
			continue;
		if (!found.has_names)
			profile->doubtful_idle += count->count;
		else if (found.verdict.context || !found.verdict.in_idle_loop)
			count->state = PSAMPLE_STATE_KERNEL;
	}
	if (ON_HOST)
		psample_sort(profile->handlers.array.items,
			     profile->handlers.array.count,
			     sizeof(struct handler), compare_handlers);
}

/* A copy of @stack without the callers of @entry. */
static uint32_t cut_stack(struct profile *profile, uint32_t stack,
			  uint32_t entry)
{
	uint32_t first = profile->stacks.count + 1;

	for (bool last = false; !last;) {
		struct stack copy = *stack_at(profile, stack);

		last = stack == entry;
		stack = copy.caller;
		copy.caller = last ? 0 : profile->stacks.count + 2;
		profile_push(profile, &profile->stacks, &copy, sizeof(copy));
	}
	return first;
}

void drop_callers(struct profile *profile)
{
	FOR_EACH_IN(struct stack, stack, &profile->stacks)
		if (function_at(profile, stack->function)->kernel &&
		    !(ON_HOST && frame_at(profile, stack->frame)->inlined))
			stack->caller = 0;
}

void detach_interrupts(struct profile *profile, const struct event *event)
{
	uint32_t *cut = ON_HOST ? profile_alloc(profile,
						profile->stacks.count + 1,
						sizeof(*cut)) :
				  NULL;

	FOR_EACH_IN(struct count, count, &event->counts) {
		struct findings found = examine(profile, count);
		struct thread owner = { 0 };

		if (!found.verdict.context)
			continue;
		owner.comm = profile_format(
			profile, "[%s]", context_name(found.verdict.context));
		count->thread = profile_thread(profile, owner);
		if (ON_HOST && !cut[count->stack])
			cut[count->stack] =
				cut_stack(profile, count->stack, found.entry);
		if (ON_HOST)
			count->stack = cut[count->stack];
	}
	psample_free(&profile->memory, cut);
}
