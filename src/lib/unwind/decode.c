/*
 * The rule at an instruction: from where the code after it returns to, or else
 * from what its function's prologue did.
 */
#include "decode.h"

enum {
	PSAMPLE_MAX_FRAME_SIZE = 1 << 24,
	PSAMPLE_MAX_FUNCTION_SIZE = 1 << 17,
	/* How far before the link is saved a frame may begin, as for "...". */
	PSAMPLE_PROLOGUE_LEAD = 32,
	PSAMPLE_MAX_PROLOGUES = 16
};

/* How well a rule is founded, from worst to best. */
enum psample_evidence {
	PSAMPLE_NO_EVIDENCE,
	PSAMPLE_NEARBY_SWITCH, /* the function before it may come here */
	PSAMPLE_TAIL_CALL,     /* a jump follows that may be one */
	PSAMPLE_NEARBY_GOTO,   /* the function before it has such jumps too */
	PSAMPLE_PATH_OF_CALLS, /* a prologue leads here, if calls return */
	PSAMPLE_NEW_FRAME,     /* a prologue follows */
	PSAMPLE_PATH,	       /* a prologue leads here */
	PSAMPLE_RETURNS
};

struct psample_inquiry {
	struct psample_search *search;
	struct psample_rule *rule;
	uint32_t pc;
	int returned;
	enum psample_evidence evidence;
};

/* Takes @rule, if it can be true and is founded no worse than the last. */
static void psample_propose(struct psample_inquiry *inquiry,
			    const struct psample_rule *rule,
			    enum psample_evidence evidence)
{
	const struct psample_abi *abi = inquiry->search->abi;
	const struct psample_saved *link = &rule->saved[PSAMPLE_RETURN];
	int on_stack = link->where >= PSAMPLE_AT_CFA;

	if (evidence < inquiry->evidence || link->where == PSAMPLE_LOST ||
	    rule->base >= PSAMPLE_ZERO || rule->offset & 3 ||
	    rule->offset > PSAMPLE_MAX_FRAME_SIZE ||
	    rule->offset < -PSAMPLE_MAX_FRAME_SIZE)
		return;
	if (inquiry->returned &&
	    !(on_stack && psample_is_stack_base(abi, rule->base)))
		return;
	if (rule->base == abi->sp &&
	    rule->offset + (link->where == PSAMPLE_AT_CFA ? link->offset : 0) <
		    0)
		return;
	*inquiry->rule = *rule;
	inquiry->evidence = evidence;
}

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
	int pops = psample_was_popped(to, sp);

	if (search->step.via == reg || psample_is_initial(to, reg) ||
	    (pops &&
	     !(psample_was_popped(link, sp) && link->offset > to->offset)))
		psample_propose_return(inquiry, to, PSAMPLE_RETURNS);
	else if (psample_was_popped(link, sp))
		psample_propose_return(inquiry, link, PSAMPLE_RETURNS);
	else if (psample_is_initial(link, reg))
		psample_propose_return(inquiry, link,
				       search->step.flow == PSAMPLE_LEAVE ||
						       sp->offset > 0 ?
					       PSAMPLE_RETURNS :
					       PSAMPLE_TAIL_CALL);
}

/* The slot in which @path keeps the first value of @reg, or NULL. */
static const struct psample_saved *
psample_saved_at(const struct psample_path *path, unsigned reg)
{
	unsigned i;

	for (i = 0; i < path->nr_slots; i++)
		if (psample_is_initial(&path->slots[i].value, reg))
			return &path->slots[i].place;
	return NULL;
}

static void psample_look_ahead(struct psample_inquiry *inquiry)
{
	struct psample_search *search = inquiry->search;
	const struct psample_abi *abi = search->abi;
	const struct psample_saved *slot;
	enum psample_event event;
	struct psample_rule rule;

	psample_search_begin(search, inquiry->pc, 0);
	if (inquiry->returned)
		psample_search_call(search);
	while (inquiry->evidence < PSAMPLE_RETURNS &&
	       (event = psample_search_next(search))) {
		slot = psample_saved_at(&search->path,
					abi->roles[PSAMPLE_RETURN]);
		if (event == PSAMPLE_AT_JUMP)
			psample_consider_jump(inquiry);
		if (slot && slot->reg == abi->sp && slot->offset < 0) {
			psample_leaf_rule(abi, &rule);
			psample_propose(inquiry, &rule, PSAMPLE_NEW_FRAME);
		}
	}
}

/* The rule for a path that began at a prologue, counting from @base. */
static void psample_frame_rule(const struct psample_search *search,
			       unsigned base, struct psample_rule *rule)
{
	const struct psample_path *path = &search->path;
	const struct psample_saved *value = &path->regs[base], *slot;
	unsigned role, reg;

	psample_leaf_rule(search->abi, rule);
	rule->base = (uint8_t)base;
	rule->offset = (int32_t)(0 - (uint32_t)value->offset);
	if (value->where != PSAMPLE_IN_REGISTER ||
	    value->reg != search->abi->sp)
		rule->base = PSAMPLE_UNTRACKED;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		reg = search->abi->roles[role];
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

/* The frame register of the instruction set at @pc. */
static unsigned psample_frame_register(const struct psample_abi *abi,
				       uint32_t pc)
{
	return abi->roles[pc & 1 ? PSAMPLE_FRAME2 : PSAMPLE_FRAME];
}

/*
 * Follows the code from a @prologue to the instruction in question. Only the
 * @nearest may be trusted without a path. Returns whether it saves the link.
 */
static int psample_try_prologue(struct psample_inquiry *inquiry,
				uint32_t prologue, int nearest)
{
	struct psample_search *search = inquiry->search;
	const struct psample_abi *abi = search->abi;
	const struct psample_path *path = &search->path;
	enum psample_evidence best = PSAMPLE_NO_EVIDENCE, evidence;
	struct psample_rule by_sp, by_frame;
	enum psample_event event;
	int saves = 0;

	psample_search_begin(search, prologue, inquiry->pc);
	while ((event = psample_search_next(search))) {
		int framed =
			!!psample_saved_at(path, abi->roles[PSAMPLE_RETURN]);

		saves |= path->stored & 1 << PSAMPLE_RETURN;
		evidence = PSAMPLE_NO_EVIDENCE;
		if (event == PSAMPLE_AT_GOAL)
			evidence = path->calls ? PSAMPLE_PATH_OF_CALLS :
						 PSAMPLE_PATH;
		else if (event == PSAMPLE_AT_CALL)
			search->alive &= (uint8_t)framed;
		else if (framed && nearest && event == PSAMPLE_AT_SWITCH)
			evidence = PSAMPLE_NEARBY_SWITCH;
		else if (framed && nearest && event == PSAMPLE_AT_JUMP &&
			 search->step.flow == PSAMPLE_INDIRECT)
			evidence = PSAMPLE_NEARBY_GOTO;
		if (evidence <= best)
			continue;
		best = evidence;
		psample_frame_rule(search, abi->sp, &by_sp);
		psample_frame_rule(search,
				   psample_frame_register(abi, prologue),
				   &by_frame);
		/* Else go on, to see whether any path calls alloca(). */
		if (event == PSAMPLE_AT_GOAL &&
		    by_frame.base == PSAMPLE_UNTRACKED)
			break;
	}
	if (best)
		psample_propose(inquiry,
				search->dynamic && by_frame.base !=
							   PSAMPLE_UNTRACKED ?
					&by_frame :
					&by_sp,
				best);
	return saves;
}

/* Whether the instruction at @pc takes a constant amount of stack. */
static int psample_allocates(struct psample_search *search, uint32_t pc)
{
	struct psample_step *step = &search->step;

	psample_step_at(&search->text, pc, step);
	return step->to == search->abi->sp && step->from == step->to &&
	       (int32_t)step->addend < 0 &&
	       !(PSAMPLE_IS(search->abi->machine, PSAMPLE_ARM) && pc & 1 &&
		 psample_splits_thumb(&search->text, pc));
}

static void psample_look_back(struct psample_inquiry *inquiry)
{
	struct psample_search *search = inquiry->search;
	uint32_t limit = PSAMPLE_MIN(inquiry->pc - search->text.start,
				     (uint32_t)PSAMPLE_MAX_FUNCTION_SIZE);
	uint32_t stride = inquiry->pc & 1 ? 2 : 4, back;
	unsigned tries = 0;
	int found = 0;

	for (back = stride; back <= limit && tries < PSAMPLE_MAX_PROLOGUES;
	     back += stride) {
		if (!psample_allocates(search, inquiry->pc - back))
			continue;
		tries++;
		if (psample_try_prologue(inquiry, inquiry->pc - back, 1) &&
		    !found++)
			limit = PSAMPLE_MIN(limit,
					    back + PSAMPLE_PROLOGUE_LEAD);
	}
}

/* Returns whether there is a decoder for the code at @address. */
static int psample_decoder_open(struct psample_decoder *decoder,
				struct psample_elf *elf, uint64_t address)
{
	decoder->search.abi = psample_abi_of(elf->machine);
	return (PSAMPLE_IS(elf->machine, PSAMPLE_ARM) ||
		PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) ||
		PSAMPLE_IS(elf->machine, PSAMPLE_AARCH64)) &&
	       psample_text_open(&decoder->search.text, elf, address);
}

PSAMPLE_INTERNAL int psample_decode_rule(struct psample_decoder *decoder,
					 struct psample_elf *elf,
					 uint64_t address, int returned,
					 struct psample_rule *rule)
{
	struct psample_inquiry inquiry = { &decoder->search, rule,
					   (uint32_t)address, returned,
					   PSAMPLE_NO_EVIDENCE };

	if (!psample_decoder_open(decoder, elf, address - (returned ? 2 : 0)))
		return 0;
	/* MIPS keeps the mode in its pc, but ARM's samples come without it. */
	if (PSAMPLE_IS(elf->machine, PSAMPLE_ARM) && !returned &&
	    (address & 3 ||
	     psample_looks_like_thumb(&decoder->search.text, inquiry.pc)))
		inquiry.pc |= 1;
	memset(rule, 0, sizeof(*rule));
	psample_look_ahead(&inquiry);
	if (inquiry.evidence < PSAMPLE_RETURNS)
		psample_look_back(&inquiry);
	return inquiry.evidence != PSAMPLE_NO_EVIDENCE;
}

PSAMPLE_INTERNAL uint64_t psample_decode_start(struct psample_decoder *decoder,
					       struct psample_elf *elf,
					       uint64_t address)
{
	return !decoder && elf && address;
}
