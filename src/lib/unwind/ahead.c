/* The rule at an instruction, from following the code after it to a return. */
#include "query.h"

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
static void psample_propose_return(struct psample_query *query,
				   const struct psample_saved *link,
				   enum psample_evidence evidence)
{
	const struct psample_arch *arch = psample_fold(query->search->arch);
	const struct psample_path *path = &query->search->path;
	const struct psample_saved *sp = &path->regs[arch->sp];
	struct psample_rule rule;
	unsigned role;

	/* Saved through sp and reloaded otherwise, slots cannot be matched. */
	if (sp->where != PSAMPLE_IN_REGISTER ||
	    (path->stored && sp->reg != arch->sp))
		return;
	memset(&rule, 0, sizeof(rule));
	rule.base = sp->reg;
	rule.offset = sp->offset;
	if (sp->reg == PSAMPLE_LOADED_SP && sp->offset == (int16_t)sp->offset) {
		rule.flags = PSAMPLE_RULE_INDIRECT;
		rule.base = arch->sp;
		rule.offset = path->loaded_sp.offset;
		rule.addend = (int16_t)sp->offset;
	}
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *value =
			role ? &path->regs[arch->roles[role]] : link;

		if (psample_was_popped(value, sp)) {
			rule.saved[role].where = PSAMPLE_AT_CFA;
			rule.saved[role].offset = value->offset - sp->offset;
		} else if (psample_is_initial(value, value->reg) &&
			   value->reg < PSAMPLE_ZERO) {
			rule.saved[role] = *value;
		}
	}
	psample_propose(query, &rule, evidence);
}

/* Works out what a jump through a register is. */
static void psample_consider_jump(struct psample_query *query)
{
	const struct psample_paths *search = query->search;
	unsigned reg = psample_link(search);
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
	const struct psample_saved *link = &search->path.regs[reg];
	const struct psample_saved *to = &search->destination;

	/* Of two addresses that were popped, the higher is the way back. */
	if (search->step.via != reg && psample_was_popped(link, sp) &&
	    !(psample_was_popped(to, sp) && to->offset > link->offset))
		psample_propose_return(query, link, PSAMPLE_RETURNS);
	else if (search->step.via == reg || psample_is_initial(to, reg) ||
		 (psample_was_popped(to, sp) &&
		  search->step.flow == PSAMPLE_INDIRECT))
		psample_propose_return(query, to, PSAMPLE_RETURNS);
	else if (psample_is_initial(link, reg))
		psample_propose_return(query, link,
				       search->step.flow == PSAMPLE_LEAVE ||
						       sp->offset > 0 ?
					       PSAMPLE_RETURNS :
					       PSAMPLE_TAIL_CALL);
	/* MIPS16e's floating-point stubs keep the link in another register. */
	else if (query->returned && !search->path.calls &&
		 psample_is_initial(to, search->step.via) &&
		 psample_is_initial(sp, psample_sp(search)))
		psample_propose_return(query, to, PSAMPLE_NEARBY_CALL);
}

/* Works out whose frame is about to grow. */
static void psample_consider_allocation(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	unsigned reg = psample_link(search);
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
	const struct psample_saved *link = &search->path.regs[reg];

	/* One frame was given up before another is made: a tail call. */
	if (psample_was_popped(link, sp) ||
	    (psample_is_initial(link, reg) && sp->reg == psample_sp(search) &&
	     sp->offset > 0))
		psample_propose_return(query, link, PSAMPLE_RETURNS);
	else if (query->returned || search->path.calls)
		search->alive = 0; /* the call did not return */
	else if (sp->where == PSAMPLE_IN_REGISTER)
		query->enters = 1;
}

static void psample_begin_ahead(const struct psample_query *query)
{
	struct psample_paths *search = query->search;

	psample_paths_begin(search, query->pc, 0);
	search->wary = 1;
	search->watch = (uint8_t)query->shares;
	if (query->returned)
		psample_paths_call(search);
	/* Only a sampled address is sure to be an instruction. */
	if (query->returned || query->frame_only)
		psample_paths_avoid_literals(
			search, query->pc & (query->frame_only ? ~2u : ~0u));
}

void psample_look_ahead(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = psample_fold(search->arch);
	const struct psample_saved *slot;
	enum psample_path_event event;
	struct psample_rule rule;

	if (!search->paused)
		psample_begin_ahead(query);
	while (query->evidence < PSAMPLE_RETURNS &&
	       (event = psample_paths_next(search))) {
		slot = psample_saved_at(&search->path,
					arch->roles[PSAMPLE_RETURN]);

		if (event == PSAMPLE_AT_KNOWN) {
			psample_propose(query,
					psample_known_rule(search,
							   search->path.pc),
					PSAMPLE_RETURNS);
			search->alive = 0;
		}
		if (event == PSAMPLE_AT_JUMP) {
			psample_consider_jump(query);
			query->after_jump = search->path.pc;
		}
		if (event == PSAMPLE_AT_ALLOCATION)
			psample_consider_allocation(query);
		/* The link went into a new frame, even if none returns. */
		if (slot && slot->reg == arch->sp && slot->offset < 0) {
			psample_leaf_rule(arch, &rule);
			psample_propose(query, &rule,
					query->frame_only ? PSAMPLE_RETURNS :
							    PSAMPLE_NEW_FRAME);
		}
		/* A call needs a frame: one made on the way, or else before. */
		if (event == PSAMPLE_AT_CALL && query->frame_only) {
			if (query->evidence != PSAMPLE_RETURNS)
				query->rule.base = PSAMPLE_UNTRACKED;
			query->evidence = PSAMPLE_RETURNS;
			return;
		}
	}
}
