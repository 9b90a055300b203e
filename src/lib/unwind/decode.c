/* Rules and function starts: the methods, put in order and weighed. */
#include "decode.h"

enum {
	PSAMPLE_SWITCH_REACH = 28, /* bytes, from a new stack to a call */
	PSAMPLE_MAX_ENTRY_TRIES = 12
};

enum psample_question {
	PSAMPLE_INTERRUPTED,
	PSAMPLE_AFTER_CALL,
	PSAMPLE_IS_FRAMED,
	PSAMPLE_AFTER_JUMP
};

void psample_propose(struct psample_query *query,
		     const struct psample_rule *rule,
		     enum psample_evidence evidence)
{
	const struct psample_arch *arch = psample_fold(query->search->arch);
	const struct psample_saved *link = &rule->saved[PSAMPLE_RETURN];
	int on_stack = link->where >= PSAMPLE_AT_CFA;

	if (evidence < query->evidence || link->where == PSAMPLE_LOST ||
	    rule->base >= PSAMPLE_ZERO || rule->offset & 3 ||
	    rule->offset > PSAMPLE_MAX_FRAME_SIZE ||
	    rule->offset < -PSAMPLE_MAX_FRAME_SIZE)
		return;
	if (on_stack && psample_has(arch, PSAMPLE_LINK_ON_TOP) &&
	    link->offset < -32 && link->offset != -rule->offset) /* but Go */
		return;
	if (query->returned && !on_stack &&
	    link->reg == arch->roles[PSAMPLE_RETURN])
		return;
	if (rule->base == arch->sp && !rule->flags &&
	    rule->offset + (link->where == PSAMPLE_AT_CFA ? link->offset : 0) <
		    0)
		return;
	query->rule = *rule;
	query->evidence = evidence;
}

/* Returns whether there is a decoder for the code at @address. */
static int psample_decoder_open(struct psample_decoder *decoder,
				struct psample_elf *elf, psample_word address)
{
	struct psample_paths *search = &decoder->search;

	if (!psample_segment_open(&search->code, elf, address))
		return 0;
	search->arch = search->code.arch;
	return search->arch->decoding.step && elf->word == search->arch->word;
}

/* Whether things stand as they do on entry to a function. */
static int psample_is_leaf_rule(const struct psample_paths *search,
				const struct psample_rule *rule)
{
	return rule->base == psample_sp(search) && !rule->offset &&
	       rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER;
}

static void psample_begin_query(struct psample_query *query,
				struct psample_paths *search, uint32_t pc,
				enum psample_question asked)
{
	memset(query, 0, sizeof(*query));
	query->search = search;
	query->pc = pc;
	query->returned = asked == PSAMPLE_AFTER_CALL;
	query->frame_only = asked == PSAMPLE_IS_FRAMED;
	query->shares = asked != PSAMPLE_AFTER_JUMP;
	search->paused = 0;
}

/* If the jump is a switch after all, the code after it is one of its cases. */
static int psample_jumps_without_frame(const struct psample_query *query)
{
	struct psample_paths *search = query->search;
	uint64_t deadline = search->deadline;
	struct psample_query next;

	psample_begin_query(&next, search, query->after_jump,
			    PSAMPLE_AFTER_JUMP);
	search->deadline = 0;
	psample_look_ahead(&next);
	search->deadline = deadline;
	return next.evidence == PSAMPLE_RETURNS &&
	       psample_is_leaf_rule(search, &next.rule);
}

/* Returns the rule, or NULL. A query that was paused goes on if it recurs. */
static const struct psample_rule *psample_ask(struct psample_decoder *decoder,
					      uint32_t pc,
					      enum psample_question asked)
{
	struct psample_paths *search = &decoder->search;
	struct psample_query *query = &decoder->query;
	const struct psample_rule *rule = &query->rule;

	if (!search->paused || asked == PSAMPLE_IS_FRAMED || query->pc != pc ||
	    query->returned != (asked == PSAMPLE_AFTER_CALL) ||
	    decoder->file != search->code.elf->file.id) {
		decoder->file = search->code.elf->file.id;
		search->trail_length = search->visits = 0;
		search->fuel = PSAMPLE_MAX_VISITS * 3 / 2;
		psample_begin_query(query, search, pc, asked);
	}
	/* Looking ahead is all that most instructions need. */
	if (!query->tries) {
		psample_look_ahead(query);
		if (search->paused)
			return NULL;
		if (query->evidence == PSAMPLE_TAIL_CALL &&
		    psample_jumps_without_frame(query))
			query->evidence = PSAMPLE_LEAF_CASE;
	}
	/* What leads nowhere begins no function; mostly it is data. */
	if (query->evidence < PSAMPLE_RETURNS &&
	    (query->evidence || !query->frame_only))
		psample_look_back(query);
	if (search->paused || !query->evidence)
		return NULL;
	/* Only a sample, or a call that returns, is sure to lead to code. */
	if (query->evidence >= (asked == PSAMPLE_INTERRUPTED ?
					PSAMPLE_NEARBY_CALL :
					PSAMPLE_RETURNS) &&
	    asked != PSAMPLE_IS_FRAMED && rule->base == psample_sp(search) &&
	    rule->saved[PSAMPLE_RETURN].where == PSAMPLE_AT_CFA)
		psample_paths_learn(search, rule);
	return rule;
}

int psample_decode_rule(struct psample_decoder *decoder,
			struct psample_elf *elf, psample_word address,
			int returned, struct psample_rule *rule)
{
	const struct psample_rule *known;
	const struct psample_arch *arch;
	uint32_t pc = (uint32_t)address;

	if (!psample_decoder_open(decoder, elf, address - (returned ? 2 : 0)))
		return 0;
	arch = decoder->search.arch;
	if (psample_has(arch, PSAMPLE_CALL_PUSHES))
		return psample_rule_by_pushes(&decoder->search, pc, returned,
					      rule);
	if (!returned && psample_mode_bit(arch) &&
	    !psample_has(arch, PSAMPLE_PC_HAS_MODE) &&
	    (pc & 3 || psample_known_rule(&decoder->search, pc | 1) ||
	     arch->decoding.mode_at(&decoder->search.code, pc)))
		pc |= 1;
	known = returned ? NULL : psample_known_rule(&decoder->search, pc);
	if (!known) {
		decoder->search.deadline = decoder->deadline;
		known = psample_ask(decoder, pc,
				    returned ? PSAMPLE_AFTER_CALL :
					       PSAMPLE_INTERRUPTED);
		decoder->search.deadline = 0;
		decoder->unfinished |= decoder->search.paused;
	}
	if (known)
		*rule = *known;
	return known != NULL;
}

static int psample_is_frameless(struct psample_decoder *decoder, uint32_t pc)
{
	const struct psample_rule *rule =
		psample_ask(decoder, pc, PSAMPLE_IS_FRAMED);

	return rule && psample_is_leaf_rule(&decoder->search, rule);
}

/* The instruction that holds the byte at @at, with its mode bit. */
static uint32_t psample_instruction_around(struct psample_segment *code,
					   uint32_t at)
{
	if (code->arch->decoding.mode_at &&
	    code->arch->decoding.mode_at(code, at))
		return (at | 1) - (psample_splits(code, at | 1) ? 2 : 0);
	return at & -psample_stride(code, 0);
}

static uint32_t psample_cached_entry(struct psample_decoder *decoder,
				     uint32_t pc)
{
	uint32_t file = decoder->search.code.elf->file.id;
	uint32_t i = pc * 0x9e3779b1u >> 24;

	if (decoder->entries[i].file != file || decoder->entries[i].pc != pc) {
		decoder->entries[i].file = file;
		decoder->entries[i].pc = pc;
		decoder->entries[i].entry =
			psample_last_entry(&decoder->search, pc);
	}
	return decoder->entries[i].entry;
}

/* Goes back in turns to where a frame began, and to the entry before that. */
static uint32_t psample_find_start(struct psample_decoder *decoder, uint32_t pc)
{
	struct psample_paths *search = &decoder->search;
	unsigned tries;

	for (tries = 0; pc && tries < PSAMPLE_MAX_ENTRY_TRIES; tries++) {
		if (tries && psample_paths_are_late(search))
			break;
		if (psample_is_frameless(decoder, pc)) {
			uint32_t entry = psample_cached_entry(decoder, pc);

			if (!entry || entry == pc ||
			    psample_is_frameless(decoder, entry))
				return entry;
			pc = entry;
		}
		pc = psample_last_allocation(search, pc,
					     PSAMPLE_MAX_FUNCTION_SIZE);
	}
	return 0;
}

/* The instruction around @address, if starts can be sought there; or 0. */
static uint32_t psample_open_for_starts(struct psample_decoder *decoder,
					struct psample_elf *elf,
					psample_word address)
{
	if (!psample_decoder_open(decoder, elf, address) ||
	    psample_has(decoder->search.arch, PSAMPLE_CALL_PUSHES))
		return 0;
	return psample_instruction_around(&decoder->search.code,
					  (uint32_t)address);
}

int psample_decode_is_start(struct psample_decoder *decoder,
			    struct psample_elf *elf, psample_word address)
{
	uint32_t pc = psample_open_for_starts(decoder, elf, address);

	return pc && (pc & ~1u) == (uint32_t)address &&
	       psample_cached_entry(decoder, pc) == pc &&
	       psample_is_frameless(decoder, pc);
}

psample_word psample_decode_start(struct psample_decoder *decoder,
				  struct psample_elf *elf, psample_word address)
{
	uint32_t pc = psample_open_for_starts(decoder, elf, address);
	uint32_t start = psample_find_start(decoder, pc);

	return start ? address - ((uint32_t)address - (start & ~1u)) : 0;
}

/* Whether a path from a function's start has jumped back to its caller. */
static int psample_is_return(const struct psample_paths *search)
{
	if (psample_has(search->arch, PSAMPLE_CALL_PUSHES))
		return search->step.flow == PSAMPLE_LEAVE;
	return psample_is_initial(&search->destination, psample_link(search));
}

int psample_may_jump(struct psample_decoder *decoder, struct psample_elf *elf,
		     psample_word from, psample_word to)
{
	struct psample_paths *search = &decoder->search;
	uint32_t goal;

	if (!psample_decoder_open(decoder, elf, from))
		return 0;
	goal = psample_instruction_around(&search->code, (uint32_t)to);
	search->fuel = PSAMPLE_MAX_VISITS;
	psample_paths_begin(search,
			    psample_instruction_around(&search->code,
						       (uint32_t)from),
			    goal);
	while (psample_paths_next(search))
		if (search->event == PSAMPLE_AT_GOAL ||
		    (search->event == PSAMPLE_AT_JUMP &&
		     !psample_is_return(search)))
			return 1;
	return 0;
}

int psample_follows_new_stack(struct psample_elf *elf, psample_word address)
{
	uint32_t pc = (uint32_t)address, at;
	unsigned loaded = PSAMPLE_UNTRACKED;
	struct psample_segment code;
	struct psample_step step;

	if (!psample_segment_open(&code, elf, address - 2) ||
	    !code.arch->decoding.step || psample_stride(&code, pc) != 4)
		return 0;
	for (at = pc - PSAMPLE_SWITCH_REACH; at != pc; at += 4) {
		psample_step_at(&code, at, &step);
		if (step.count == 1 && !step.stores &&
		    step.base != code.arch->sp)
			loaded = step.regs[0];
		if (loaded == code.arch->sp ||
		    (step.to == code.arch->sp && step.from == loaded &&
		     loaded < PSAMPLE_ZERO))
			return 1;
	}
	return 0;
}

unsigned psample_flow_before(struct psample_elf *elf, psample_word address,
			     uint32_t *callee)
{
	uint32_t pc = (uint32_t)address, back;
	unsigned flow = PSAMPLE_NEXT;
	struct psample_segment code;
	struct psample_step step;

	/* A call that never returns may be the last thing in its segment. */
	if (!psample_segment_open(&code, elf, address - 2))
		return flow;
	if (code.arch->methods.flow_before)
		return code.arch->methods.flow_before(elf, address, callee);
	if (pc & 1 && !psample_mode_bit(code.arch))
		return flow;
	for (back = 2; back <= 8; back += 2) {
		step.target = 0;
		psample_step_at(&code, pc - back, &step);
		if (psample_is_delayed(&step))
			step.size += (uint8_t)psample_stride(&code, pc);
		if (step.size != back)
			continue;
		if (step.flow == PSAMPLE_CALL) {
			*callee = step.target & ~1u;
			return step.flow;
		}
		if (step.flow == PSAMPLE_PADDING)
			flow = step.flow;
	}
	return flow;
}
