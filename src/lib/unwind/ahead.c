/* The rule at an instruction, from following the code after it to a return. */
#include "inquiry.h"

/* Whether @value came from stack that has since been given up. */
static int psample_was_popped(const struct psample_saved *value,
			      const struct psample_saved *sp)
{
	return value->where == PSAMPLE_AT_REGISTER && value->reg == sp->reg &&
	       value->offset < sp->offset &&
	       (uint32_t)sp->offset - (uint32_t)value->offset <
		       PSAMPLE_MAX_FRAME_SIZE;
}

/* Proposes that the path, as it stands, returns to @link. */
static void psample_propose_return(struct psample_inquiry *inquiry,
				   const struct psample_saved *link,
				   enum psample_evidence evidence)
{
	const struct psample_abi *abi = inquiry->search->abi;
	const struct psample_path *path = &inquiry->search->path;
	const struct psample_saved *sp = &path->regs[abi->sp];
	struct psample_rule rule;
	unsigned role;

	/* Saved through sp and reloaded otherwise, slots cannot be matched. */
	if (sp->where != PSAMPLE_IN_REGISTER ||
	    (path->stored && sp->reg != abi->sp))
		return;
	memset(&rule, 0, sizeof(rule));
	rule.base = sp->reg;
	rule.offset = sp->offset;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *value =
			role ? &path->regs[abi->roles[role]] : link;

		if (psample_was_popped(value, sp)) {
			rule.saved[role].where = PSAMPLE_AT_CFA;
			rule.saved[role].offset = value->offset - sp->offset;
		} else if (psample_is_initial(value, value->reg) &&
			   value->reg < PSAMPLE_ZERO) {
			rule.saved[role] = *value;
		}
	}
	psample_propose(inquiry, &rule, evidence);
}

/* Works out what a jump through a register is. */
static void psample_consider_jump(struct psample_inquiry *inquiry)
{
	const struct psample_paths *search = inquiry->search;
	unsigned reg = search->abi->roles[PSAMPLE_RETURN];
	const struct psample_saved *sp = &search->path.regs[search->abi->sp];
	const struct psample_saved *link = &search->path.regs[reg];
	const struct psample_saved *to = &search->destination;

	/* Of two addresses that were popped, the higher is the way back. */
	if (search->step.via != reg && psample_was_popped(link, sp) &&
	    !(psample_was_popped(to, sp) && to->offset > link->offset))
		psample_propose_return(inquiry, link, PSAMPLE_RETURNS);
	else if (search->step.via == reg || psample_is_initial(to, reg) ||
		 (psample_was_popped(to, sp) &&
		  search->step.flow == PSAMPLE_INDIRECT))
		psample_propose_return(inquiry, to, PSAMPLE_RETURNS);
	else if (psample_is_initial(link, reg))
		psample_propose_return(inquiry, link,
				       search->step.flow == PSAMPLE_LEAVE ||
						       sp->offset > 0 ?
					       PSAMPLE_RETURNS :
					       PSAMPLE_TAIL_CALL);
}

/* Works out whose frame is about to grow. */
static void psample_consider_allocation(struct psample_inquiry *inquiry)
{
	struct psample_paths *search = inquiry->search;
	unsigned reg = search->abi->roles[PSAMPLE_RETURN];
	const struct psample_saved *sp = &search->path.regs[search->abi->sp];
	const struct psample_saved *link = &search->path.regs[reg];

	/* One frame was given up before another is made: a tail call. */
	if (psample_was_popped(link, sp) ||
	    (psample_is_initial(link, reg) && sp->reg == search->abi->sp &&
	     sp->offset > 0))
		psample_propose_return(inquiry, link, PSAMPLE_RETURNS);
	else if (inquiry->returned || search->path.calls)
		search->alive = 0; /* the call did not return */
	else if (sp->where == PSAMPLE_IN_REGISTER)
		inquiry->enters = 1;
}

void psample_look_ahead(struct psample_inquiry *inquiry)
{
	struct psample_paths *search = inquiry->search;
	const struct psample_abi *abi = search->abi;
	const struct psample_saved *slot;
	enum psample_path_event event;
	struct psample_rule rule;

	psample_paths_begin(search, inquiry->pc, 0);
	if (inquiry->returned)
		psample_paths_call(search);
	/* Only a sampled address is sure to be an instruction. */
	if (inquiry->returned || inquiry->hasty)
		psample_paths_beware(
			search, inquiry->pc & (inquiry->hasty ? ~2u : ~0u));
	while (inquiry->evidence < PSAMPLE_RETURNS &&
	       (event = psample_paths_next(search))) {
		slot = psample_saved_at(&search->path,
					abi->roles[PSAMPLE_RETURN]);

		if (event == PSAMPLE_AT_JUMP) {
			psample_consider_jump(inquiry);
			inquiry->after_jump = search->path.pc;
		}
		if (event == PSAMPLE_AT_ALLOCATION)
			psample_consider_allocation(inquiry);
		/*
		 * The link went into a frame made since, even if nothing
		 * returns.
		 */
		if (slot && slot->reg == abi->sp && slot->offset < 0) {
			psample_leaf_rule(abi, &rule);
			psample_propose(inquiry, &rule, PSAMPLE_NEW_FRAME);
		}
		if (event != PSAMPLE_AT_CALL)
			continue;
		/* A call needs a frame: one made on the way, or else before. */
		if (inquiry->hasty) {
			if (inquiry->evidence != PSAMPLE_NEW_FRAME)
				inquiry->rule->base = PSAMPLE_UNTRACKED;
			inquiry->evidence = PSAMPLE_RETURNS;
			return;
		}
		psample_paths_beware(search, search->path.pc);
	}
}
