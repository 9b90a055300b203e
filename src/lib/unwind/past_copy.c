/*
 * The two ways past the end of the copy. The first is the thread's own memory,
 * where outer frames seldom change between a sample and its walk. They count if
 * they agree with their calls, and are joined to the copy: its last function
 * is still in place, or a direct call leads to it.
 * Failing that, a function at the very same place on the stack is taken to have
 * the caller that it was last seen to have there.
 */
#include "unwinding.h"

enum {
	PSAMPLE_LARGE_FRAME = 4096,
	PSAMPLE_CALL_REACH = 2048 /* from the start of a function */
};

static uint32_t psample_frame_start(const struct psample_unwinding *walk)
{
	if (!walk->readable)
		return 0;
	return psample_site_start(walk->unwinder, psample_place_of(walk)->elf,
				  walk->address, walk->returned);
}

/* Whether the copy's last function is still making calls from its frame. */
static int psample_is_in_place(const struct psample_unwinding *last)
{
	uint32_t start = psample_frame_start(last);
	struct psample_unwinding now = *last;
	const struct psample_site *site = NULL;
	struct psample_place place;
	psample_word link;

	now.bottom = 0; /* so that nothing lies in the copy */
	if (last->link_slot &&
	    psample_unwind_load(&now, last->link_slot, &link))
		site = psample_call_before(last, link, &place);
	return site && place.elf == psample_place_of(last)->elf &&
	       (site->address == last->address ||
		(start && psample_site_start(last->unwinder, place.elf,
					     site->address, 1) == start));
}

/* Whether the call in this frame can have led to the function at @start. */
static int psample_call_agrees(const struct psample_unwinding *walk,
			       uint32_t start)
{
	const struct psample_place *place = psample_place_of(walk);
	struct psample_unwinder *unwinder = walk->unwinder;
	struct psample_window *window = walk->window;
	struct psample_site *site;

	if (!walk->returned || !walk->readable || !start ||
	    place->elf != place[-1].elf)
		return window->joined;
	site = psample_site_of(walk);
	window->joined |= site->callee == start;
	if (!window->joined || !site->callee || site->callee == start)
		return window->joined;
	/* A PLT stub is the start of no function. */
	if (site->callee == psample_function_start(unwinder, place->elf,
						   site->callee) &&
	    !(PSAMPLE_WITH_DECODE &&
	      psample_may_jump(unwinder->decoder, place->elf, site->callee,
			       start)))
		return 0;
	/* As an indirect call, it needs no second search. */
	site->callee = 0;
	return 1;
}

/* Among them are those of the functions last seen at @sp, newest first. */
static struct psample_caller *
psample_callers_at(const struct psample_unwinding *walk, psample_word sp)
{
	uint32_t count = walk->unwinder->nr_pairs / PSAMPLE_PAIRS_PER_CALLER;

	return &walk->unwinder->callers[(uint32_t)sp * 0x9e3779b1u >> 16 &
					(count - PSAMPLE_CALLERS_PER_PLACE)];
}

/* The caller that is known for the same inner frame as @like; or NULL. */
static struct psample_caller *
psample_known_caller(const struct psample_unwinding *walk,
		     const struct psample_caller *like)
{
	struct psample_caller *at = psample_callers_at(walk, like->inner_sp);
	unsigned i;

	for (i = 0; i < PSAMPLE_CALLERS_PER_PLACE; i++, at++)
		if (at->inner_sp == like->inner_sp &&
		    at->inner_start == like->inner_start)
			return at;
	return NULL;
}

static void psample_keep_caller(const struct psample_unwinding *walk,
				const struct psample_caller *caller)
{
	struct psample_caller *all = psample_callers_at(walk, caller->inner_sp);
	const struct psample_caller *old = psample_known_caller(walk, caller);
	long newer = old ? old - all : PSAMPLE_CALLERS_PER_PLACE - 1;

	memmove(all + 1, all, (size_t)newer * sizeof(*all));
	*all = *caller;
}

int psample_learn_callers(struct psample_unwinding *walk)
{
	struct psample_caller caller;

	do {
		unsigned depth = walk->trace->depth;

		caller.inner_sp = walk->sp;
		caller.inner_start = psample_frame_start(walk);
		caller.is_last = !psample_unwind_leave(walk) ||
				 !psample_unwind_enter(walk);
		if (caller.is_last && walk->outcome != PSAMPLE_STACK_WHOLE)
			return 0;
		if (walk->window &&
		    !(caller.is_last ?
			      walk->window->joined :
			      psample_call_agrees(walk, caller.inner_start)))
			return 0;
		caller.sp = walk->sp;
		caller.link = walk->trace->depth > depth ?
				      walk->values[PSAMPLE_RETURN] :
				      0;
		psample_keep_caller(walk, &caller);
	} while (!caller.is_last);
	return 1;
}

/*
 * A function whose frame outgrows the copy may never be seen with its caller.
 * That is then the one last seen just above the frame, if it has such a call.
 */
static void psample_infer_caller(const struct psample_unwinding *walk)
{
	const struct psample_place *place = psample_place_of(walk);
	struct psample_caller own = {
		walk->sp, walk->sp + (psample_word)walk->rule->offset, 0, 0, 0
	};
	const struct psample_caller *outer = psample_callers_at(walk, own.sp);
	uint32_t at = outer->inner_start, callee = 0;

	own.inner_start = psample_frame_start(walk);
	if (outer->inner_sp != own.sp || !own.inner_start ||
	    psample_known_caller(walk, &own))
		return;
	while (callee != own.inner_start &&
	       ++at - outer->inner_start < PSAMPLE_CALL_REACH)
		psample_flow_before(place->elf, at, &callee);
	own.link = (psample_word)(place->pc - place->address) + at;
	if (callee == own.inner_start)
		psample_keep_caller(walk, &own);
}

static int psample_recall_callers(struct psample_unwinding *walk)
{
	const struct psample_caller *caller;
	struct psample_caller inner;

	do {
		inner.inner_sp = walk->sp;
		inner.inner_start = psample_frame_start(walk);
		caller = psample_known_caller(walk, &inner);
		/* Start-up code may have no start that can be found. */
		if (!caller || !(caller->inner_start || caller->is_last))
			return 0;
		if (!caller->link)
			return 1;
		walk->sp = caller->sp;
		walk->values[PSAMPLE_RETURN] = caller->link;
		walk->returned = 1;
	} while (psample_unwind_enter(walk));
	return caller->is_last && walk->outcome == PSAMPLE_STACK_WHOLE;
}

int psample_walk_past_copy(const struct psample_unwinding *last)
{
	struct psample_unwinding walk = *last;
	unsigned depth = walk.trace->depth;
	struct psample_window window;

	window.start = 0;
	walk.window = &window;
	/* Only a sure sign ends a stack that may have changed. */
	walk.doubt = PSAMPLE_MAX_DEPTH;
	window.joined = psample_is_in_place(&walk);
	if (psample_learn_callers(&walk))
		return 1;
	walk = *last;
	walk.trace->depth = depth;
	if (walk.rule && walk.rule->offset >= PSAMPLE_LARGE_FRAME)
		psample_infer_caller(&walk);
	if (psample_recall_callers(&walk))
		return 1;
	walk.trace->depth = depth;
	return 0;
}
