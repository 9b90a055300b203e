/*
 * Where calls push the return address, it is enough to follow sp: forward to a
 * return, or else from a prologue to the instruction in question.
 */
#include "query.h"

enum {
	PSAMPLE_MAX_PUSHES = 64,
	PSAMPLE_PUSHES_REACH = 4096, /* bytes, back from the instruction */
	PSAMPLE_PROLOGUE_SIZE = 64
};

/* Whether no call on the path so far was made with sp as high as it is now. */
static int psample_is_above_calls(const struct psample_paths *search)
{
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
	const struct psample_saved *call = &search->path.highest_call;

	return sp->where != PSAMPLE_IN_REGISTER ||
	       call->where != PSAMPLE_IN_REGISTER || sp->reg != call->reg ||
	       sp->offset > call->offset;
}

static enum psample_path_event
psample_next_noting_calls(struct psample_paths *search)
{
	struct psample_path *path = &search->path;

	if (psample_paths_next(search) == PSAMPLE_AT_CALL &&
	    psample_is_above_calls(search))
		path->highest_call = path->regs[psample_sp(search)];
	return search->event;
}

static int psample_has_returned(const struct psample_paths *search)
{
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];

	if (search->event != PSAMPLE_AT_JUMP ||
	    sp->where != PSAMPLE_IN_REGISTER ||
	    (sp->reg == psample_sp(search) && sp->offset < 0))
		return 0;
	/* After an epilogue, a computed jump is no switch but a tail call. */
	return search->step.flow == PSAMPLE_LEAVE || sp->offset > 0;
}

/* Returns whether @rule is certain. If it has an .offset, it may be true. */
static int psample_pops_ahead(struct psample_paths *search, uint32_t pc,
			      int returned, struct psample_rule *rule)
{
	const struct psample_arch *arch = search->arch;
	unsigned reg = arch->roles[PSAMPLE_FRAME];
	struct psample_saved *sp = &search->path.regs[arch->sp];
	const struct psample_saved *frame = &search->path.regs[reg];
	int calls = returned;

	psample_paths_begin(search, pc, 0);
	if (returned)
		search->path.highest_call = *sp;
	while (psample_next_noting_calls(search)) {
		calls |= search->event == PSAMPLE_AT_CALL;
		/* Past its frame record, V8's code pops any number of words. */
		if (frame->where == PSAMPLE_AT_REGISTER && frame->reg == reg &&
		    !frame->offset) {
			sp->where = PSAMPLE_IN_REGISTER;
			sp->reg = frame->reg;
			sp->offset = arch->word;
			search->alive = 0;
		} else if (!psample_has_returned(search)) {
			continue;
		}
		rule->base = sp->reg;
		rule->offset = (int32_t)((uint32_t)sp->offset + arch->word);
		rule->saved[PSAMPLE_FRAME] = *frame;
		if (frame->where == PSAMPLE_IN_REGISTER && frame->reg != reg)
			rule->saved[PSAMPLE_FRAME].where = PSAMPLE_LOST;
		/*
		 * A call with no frame around it is rare. More often it never
		 * returns, and the path has run on into the next function.
		 */
		if (psample_is_above_calls(search))
			return 1;
	}
	/* With neither frame nor calls, it loops for ever or jumps onwards. */
	if (!calls)
		rule->offset = arch->word;
	return 0;
}

/* Takes the frame that is built from @prologue to @pc, if it is larger. */
static int psample_try_pushes(struct psample_paths *search, uint32_t prologue,
			      uint32_t pc, struct psample_rule *rule)
{
	const struct psample_arch *arch = search->arch;
	struct psample_path *path = &search->path;
	struct psample_rule built;

	psample_paths_begin(search, prologue, pc);
	/* Count from before the call that led here. */
	path->regs[arch->sp].offset = -arch->word;
	while (psample_next_noting_calls(search) != PSAMPLE_AT_GOAL)
		if (!search->event)
			return 0;
	/* Calls are made with sp a multiple of 16: half a prologue may show. */
	if (path->highest_call.where && path->highest_call.offset % 16)
		return 0;
	psample_frame_rule(search,
			   path->regs[arch->sp].where ?
				   arch->sp :
				   arch->roles[PSAMPLE_FRAME],
			   &built);
	if (built.base == PSAMPLE_UNTRACKED || built.offset <= rule->offset)
		return 0;
	rule->base = built.base;
	rule->offset = built.offset;
	rule->saved[PSAMPLE_FRAME] = built.saved[PSAMPLE_FRAME];
	return 1;
}

/*
 * Decoding from anywhere soon falls into step with the instructions. Of the
 * pushes before @pc, the first in the prologue makes the largest frame.
 */
static int psample_pushes_behind(struct psample_paths *search, uint32_t pc,
				 struct psample_rule *rule)
{
	uint32_t pushes[PSAMPLE_MAX_PUSHES], count = 0, tries, at;
	uint32_t range = PSAMPLE_MIN(pc - search->code.start,
				     (uint32_t)PSAMPLE_PUSHES_REACH);

	/* That is "at < pc", in a form that holds where addresses wrap. */
	for (at = pc - range; pc - at - 1 < range; at += search->step.size) {
		psample_step_at(&search->code, at, &search->step);
		if (psample_allocates(search))
			pushes[count++ % PSAMPLE_MAX_PUSHES] = at;
	}
	for (tries = PSAMPLE_MIN(count, (uint32_t)PSAMPLE_MAX_PUSHES);
	     tries--;) {
		at = pushes[--count % PSAMPLE_MAX_PUSHES];
		if (pc - at <= range &&
		    psample_try_pushes(search, at, pc, rule))
			range = pc - at + PSAMPLE_PROLOGUE_SIZE;
	}
	return rule->offset != 0;
}

int psample_rule_by_pushes(struct psample_paths *search, uint32_t pc,
			   int returned, struct psample_rule *rule)
{
	struct psample_rule built;

	search->visits = 0;
	search->fuel = 8 * PSAMPLE_MAX_VISITS;
	psample_leaf_rule(search->arch, rule);
	rule->offset = 0;
	rule->saved[PSAMPLE_FRAME2].where = PSAMPLE_LOST;
	built = *rule;
	if (!psample_pops_ahead(search, pc, returned, rule) &&
	    psample_pushes_behind(search, pc, &built))
		*rule = built;
	return rule->offset && !(rule->offset & 3);
}
