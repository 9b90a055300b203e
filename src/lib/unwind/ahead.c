/* The rule at an instruction, from following the code after it to a return. */
#include "inquiry.h"

enum {
	PSAMPLE_LITERAL_REACH = 1024
};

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

	/* Saved through sp and reloaded through another: is it the same slot?
	 */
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
	const struct psample_search *search = inquiry->search;
	unsigned reg = search->abi->roles[PSAMPLE_RETURN];
	const struct psample_saved *sp = &search->path.regs[search->abi->sp];
	const struct psample_saved *link = &search->path.regs[reg];
	const struct psample_saved *to = &search->destination;

	if (search->step.via != reg && psample_was_popped(link, sp) &&
	    !(psample_was_popped(to, sp) && to->offset > link->offset))
		psample_propose_return(inquiry, link, PSAMPLE_RETURNS);
	else if (search->step.via == reg || psample_is_initial(to, reg) ||
		 psample_was_popped(to, sp))
		psample_propose_return(inquiry, to, PSAMPLE_RETURNS);
	else if (psample_is_initial(link, reg))
		psample_propose_return(inquiry, link,
				       search->step.flow == PSAMPLE_LEAVE ||
						       sp->offset > 0 ?
					       PSAMPLE_RETURNS :
					       PSAMPLE_TAIL_CALL);
}

/*
 * A call that never returns may be followed by literals. If what is at @pc
 * could be an address or an offset, this looks for the loads before it.
 */
static void psample_beware_of_literals(struct psample_search *search,
				       uint32_t pc)
{
	uint32_t at = (pc + 2) & ~3u,
		 word = psample_text_word(&search->text, at);
	uint32_t next = psample_text_word(&search->text, at + 4);
	struct psample_step step;

	if (!(pc & 1 || PSAMPLE_IS(search->abi->machine, PSAMPLE_ARM)) ||
	    ((word + (1 << 24)) >> 25 && (next + (1 << 24)) >> 25))
		return;
	for (at = pc - PSAMPLE_LITERAL_REACH; at - pc > 1u << 31;
	     at += step.size) {
		psample_step_at(&search->text, at, &step);
		if (step.offset - (pc & ~1u) < 64)
			psample_search_literals(search, &step);
	}
}

/* Works out whose frame is about to grow. */
static void psample_consider_allocation(struct psample_inquiry *inquiry)
{
	struct psample_search *search = inquiry->search;
	const struct psample_saved *regs = search->path.regs;
	const struct psample_saved *link =
		&regs[search->abi->roles[PSAMPLE_RETURN]];

	if (psample_was_popped(link, &regs[search->abi->sp]))
		psample_propose_return(inquiry, link,
				       PSAMPLE_RETURNS); /* a tail call */
	else if (inquiry->returned || search->path.calls)
		search->alive = 0; /* the call did not return */
}

PSAMPLE_INTERNAL void psample_look_ahead(struct psample_inquiry *inquiry)
{
	struct psample_search *search = inquiry->search;
	const struct psample_abi *abi = search->abi;
	const struct psample_saved *slot;
	enum psample_event event;
	struct psample_rule rule;

	psample_search_begin(search, inquiry->pc, 0);
	if (inquiry->returned) {
		psample_search_call(search);
		psample_beware_of_literals(search, inquiry->pc);
	}
	while (inquiry->evidence < PSAMPLE_RETURNS &&
	       (event = psample_search_next(search))) {
		slot = psample_saved_at(&search->path,
					abi->roles[PSAMPLE_RETURN]);
		if (event == PSAMPLE_AT_CALL)
			psample_beware_of_literals(search, search->path.pc);
		if (event == PSAMPLE_AT_JUMP)
			psample_consider_jump(inquiry);
		if (event == PSAMPLE_AT_ALLOCATION)
			psample_consider_allocation(inquiry);
		if (slot && slot->reg == abi->sp && slot->offset < 0) {
			psample_leaf_rule(abi, &rule);
			psample_propose(inquiry, &rule, PSAMPLE_NEW_FRAME);
		}
	}
}
