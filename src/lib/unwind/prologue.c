/* The rule at an instruction, from following its function's prologue to it. */
#include "query.h"

enum {
	/* How far before the link is saved a frame may begin, as for "...". */
	PSAMPLE_PROLOGUE_LEAD = 32,
	PSAMPLE_MAX_PROLOGUES = 16
};

void psample_frame_rule(const struct psample_paths *search, unsigned base,
			struct psample_rule *rule)
{
	const struct psample_path *path = &search->path;
	const struct psample_saved *value = &path->regs[base], *slot;
	unsigned role, reg;

	psample_leaf_rule(search->arch, rule);
	rule->base = (uint8_t)base;
	rule->offset = (int32_t)(0 - (uint32_t)value->offset);
	if (value->where != PSAMPLE_IN_REGISTER ||
	    value->reg != psample_sp(search))
		rule->base = PSAMPLE_UNTRACKED;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		reg = search->arch->roles[role];
		slot = psample_saved_at(path, reg);
		if (slot && slot->offset < 0 &&
		    slot->offset > -PSAMPLE_MAX_FRAME_SIZE) {
			rule->saved[role].where = PSAMPLE_AT_CFA;
			rule->saved[role].offset = slot->offset;
		} else if (!psample_is_initial(&path->regs[reg], reg)) {
			rule->saved[role].where = PSAMPLE_LOST;
		}
	}
}

/* Whether the frame register points where compilers make one point. */
static int psample_is_frame_pointer(const struct psample_rule *by_frame,
				    const struct psample_rule *by_sp)
{
	unsigned role;

	for (role = 0; role < PSAMPLE_NR_ROLES; role++)
		if (-by_frame->saved[role].offset == by_frame->offset)
			return 1;
	return by_frame->offset == by_sp->offset;
}

/* Unlike GCC, Clang sets up its kind of @frame pointer in any function. */
static int psample_may_call_alloca(const struct psample_paths *search,
				   unsigned frame)
{
	const struct psample_saved *value = &search->path.regs[frame];
	const struct psample_saved *slot =
		psample_saved_at(&search->path, frame);

	return value->reg == psample_sp(search) && slot &&
	       (search->dynamic || slot->offset != value->offset);
}

/* What an event on the way from a prologue says of the goal. */
static enum psample_evidence psample_weigh(struct psample_query *query,
					   unsigned frame)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = psample_fold(search->arch);
	const struct psample_path *path = &search->path;
	unsigned link = arch->roles[PSAMPLE_RETURN];
	int framed = !!psample_saved_at(path, link);

	switch (search->event) {
	case PSAMPLE_AT_GOAL:
		/* A function may follow a call that does not return. */
		return path->calls && query->enters ? PSAMPLE_UNFOUNDED :
						      PSAMPLE_PATH;
	case PSAMPLE_AT_ALLOCATION:
		/* A new function follows an epilogue, and may follow a call. */
		if (!framed && path->stored & 1 << PSAMPLE_RETURN)
			search->alive = 0;
		if (path->calls && !psample_may_call_alloca(search, frame))
			search->alive = 0;
		return PSAMPLE_UNFOUNDED;
	case PSAMPLE_AT_CALL:
		search->alive &= (uint8_t)framed;
		return framed ? PSAMPLE_NEARBY_CALL : PSAMPLE_UNFOUNDED;
	case PSAMPLE_AT_SWITCH:
		return framed ? PSAMPLE_NEARBY_SWITCH : PSAMPLE_UNFOUNDED;
	default:
		if (search->step.flow == PSAMPLE_LEAVE ||
		    psample_is_initial(&search->destination, link))
			return PSAMPLE_UNFOUNDED;
		return framed ? PSAMPLE_NEARBY_GOTO : PSAMPLE_UNFOUNDED;
	}
}

static void psample_begin_prologue(struct psample_paths *search, uint32_t pc,
				   uint32_t goal)
{
	const struct psample_step *before = &search->step;

	/* Take in a branch whose delay slot this is, or "mov ip, sp". */
	psample_step_at(&search->code, pc - 4, &search->step);
	if (before->flow == PSAMPLE_JUMP ?
		    psample_is_delayed(before) :
		    !(pc & 1) && before->other == psample_sp(search))
		pc -= 4;
	psample_paths_begin(search, pc, goal);
	psample_paths_avoid_literals(search, pc & ~2u);
}

/* Follows the code from the prologue to the instruction in question. */
static void psample_try_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	unsigned frame = psample_frame_register(search->arch, query->prologue);
	struct psample_trial *trial = &query->trial;
	enum psample_evidence evidence;

	while (psample_paths_next(search)) {
		trial->saves |= search->path.stored & 1 << PSAMPLE_RETURN;
		trial->calls |= search->event == PSAMPLE_AT_CALL;
		evidence = psample_weigh(query, frame);
		trial->hidden |= evidence == PSAMPLE_NEARBY_SWITCH ||
				 evidence == PSAMPLE_NEARBY_GOTO ||
				 (search->event == PSAMPLE_AT_ALLOCATION &&
				  search->path.calls);
		if (evidence <= trial->best)
			continue;
		trial->best = evidence;
		psample_frame_rule(search, psample_sp(search), &trial->by_sp);
		psample_frame_rule(search, frame, &trial->by_frame);
		/* Or else go on, to see whether any path calls alloca(). */
		if (evidence == PSAMPLE_PATH && trial->saves &&
		    trial->by_frame.base == PSAMPLE_UNTRACKED)
			break;
	}
}

/* Proposes what the trial found. Returns whether the link is saved. */
static int psample_judge_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	const struct psample_trial *trial = &query->trial;
	const struct psample_rule *rule = &trial->by_sp;

	/* Calls without a saved link: this is not where the frame began. */
	if (trial->calls && !trial->saves) {
		if (!query->stray)
			query->stray = query->prologue;
		return 0;
	}
	if (!trial->best ||
	    (trial->best == PSAMPLE_NEARBY_CALL && !search->dropped))
		return trial->saves;
	/* Nor did it begin here, if another function has begun since. */
	if (trial->best < PSAMPLE_PATH && query->stray &&
	    !psample_paths_mark(search, query->stray))
		return trial->saves;
	if (trial->by_frame.base != PSAMPLE_UNTRACKED &&
	    (search->dynamic ||
	     ((trial->hidden || search->dropped) &&
	      psample_is_frame_pointer(&trial->by_frame, rule))))
		rule = &trial->by_frame;
	psample_propose(query, rule, trial->best);
	return trial->saves;
}

uint32_t psample_last_allocation(struct psample_paths *search, uint32_t pc,
				 uint32_t range)
{
	uint32_t stride = psample_stride(&search->code, pc), back, taken = 0;
	struct psample_step *step = &search->step;
	unsigned amount = PSAMPLE_UNTRACKED;
	int mode = pc & 1 && psample_has(search->arch, PSAMPLE_HAS_MODE_BIT);

	range = PSAMPLE_MIN(range, pc - search->code.start);
	for (back = 0; back <= range; back += stride) {
		if (amount == PSAMPLE_UNTRACKED || back - taken > 8)
			back = psample_sift(&search->code,
					    &search->arch->decoding.stack[mode],
					    pc, back, range);
		if (back > range)
			break;
		psample_step_at(&search->code, pc - back, step);
		/* A large amount is first put in a register. */
		if (step->to == psample_sp(search) && step->subtracts) {
			amount = step->other;
			taken = back;
		}
		if (!back)
			continue;
		if (!psample_allocates(search) &&
		    !(amount < PSAMPLE_ZERO && step->to == amount &&
		      step->from == PSAMPLE_ZERO && back - taken <= 8))
			continue;
		if (!psample_splits(&search->code, pc - back))
			return pc - back;
	}
	return 0;
}

/* Begins the trial of the next prologue back. Returns whether there is one. */
static int psample_next_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	uint32_t pc = query->prologue;

	if (!query->tries) {
		pc = query->pc;
		query->range = PSAMPLE_MAX_FUNCTION_SIZE;
	}
	if (query->tries++ == PSAMPLE_MAX_PROLOGUES ||
	    !(search->fuel + search->visits))
		return 0;
	query->prologue = psample_last_allocation(search, pc, query->range);
	if (!query->prologue)
		return 0;
	query->range -= pc - query->prologue;
	memset(&query->trial, 0, sizeof(query->trial));
	psample_begin_prologue(search, query->prologue, query->pc);
	return 1;
}

void psample_look_back(struct psample_query *query)
{
	while (query->search->paused || psample_next_prologue(query)) {
		psample_try_prologue(query);
		if (query->search->paused)
			break;
		if (psample_judge_prologue(query))
			query->range = PSAMPLE_MIN(
				query->range, (uint32_t)PSAMPLE_PROLOGUE_LEAD);
	}
}
