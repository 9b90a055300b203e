/* Rules and function starts: the methods, put in order and weighed. */
#include "decode.h"
#include "inquiry.h"

enum {
	PSAMPLE_MAX_ENTRY_TRIES = 12
};

enum psample_question {
	PSAMPLE_INTERRUPTED,
	PSAMPLE_AFTER_CALL,
	PSAMPLE_IS_FRAMED
};

void psample_propose(struct psample_inquiry *inquiry,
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
	/* ARM keeps the link at the top, under any variable arguments. */
	if (on_stack && PSAMPLE_IS(abi->machine, PSAMPLE_ARM) &&
	    link->offset < -32)
		return;
	/* After a call, the walk knows no other registers. */
	if (inquiry->returned &&
	    (!on_stack || (rule->base != abi->sp &&
			   rule->base != abi->roles[PSAMPLE_FRAME] &&
			   rule->base != abi->roles[PSAMPLE_FRAME2])))
		return;
	if (rule->base == abi->sp &&
	    rule->offset + (link->where == PSAMPLE_AT_CFA ? link->offset : 0) <
		    0)
		return;
	*inquiry->rule = *rule;
	inquiry->evidence = evidence;
}

/* Returns whether there is a decoder for the code at @address. */
static int psample_decoder_open(struct psample_decoder *decoder,
				struct psample_elf *elf, uint64_t address)
{
	decoder->search.abi = psample_abi_of(elf->machine);
	return (elf->word == 4 ?
			PSAMPLE_IS(elf->machine, PSAMPLE_ARM) ||
				PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) :
			PSAMPLE_IS(elf->machine, PSAMPLE_AARCH64) ||
				PSAMPLE_IS(elf->machine, PSAMPLE_RISCV)) &&
	       psample_segment_open(&decoder->search.code, elf, address);
}

/* Whether things stand as they do on entry to a function. */
static int psample_is_leaf_rule(const struct psample_abi *abi,
				const struct psample_rule *rule)
{
	return rule->base == abi->sp && !rule->offset &&
	       rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER;
}

/* Looks ahead, which is all that most instructions need. */
static void psample_begin_inquiry(struct psample_inquiry *inquiry,
				  struct psample_paths *search, uint32_t pc,
				  enum psample_question asked,
				  struct psample_rule *rule)
{
	memset(inquiry, 0, sizeof(*inquiry));
	inquiry->search = search;
	inquiry->rule = rule;
	inquiry->pc = pc;
	inquiry->returned = asked == PSAMPLE_AFTER_CALL;
	inquiry->hasty = asked == PSAMPLE_IS_FRAMED;
	psample_look_ahead(inquiry);
}

/* If the jump is a switch after all, the code after it is one of its cases. */
static int psample_jumps_without_frame(const struct psample_inquiry *inquiry)
{
	struct psample_rule rule;
	struct psample_inquiry next;

	psample_begin_inquiry(&next, inquiry->search, inquiry->after_jump,
			      PSAMPLE_INTERRUPTED, &rule);
	return next.evidence == PSAMPLE_RETURNS &&
	       psample_is_leaf_rule(next.search->abi, &rule);
}

static int psample_inquire(struct psample_paths *search, uint32_t pc,
			   enum psample_question asked,
			   struct psample_rule *rule)
{
	struct psample_inquiry inquiry;

	psample_begin_inquiry(&inquiry, search, pc, asked, rule);
	if (inquiry.evidence == PSAMPLE_TAIL_CALL &&
	    psample_jumps_without_frame(&inquiry))
		inquiry.evidence = PSAMPLE_LEAF_CASE;
	if (inquiry.evidence < PSAMPLE_RETURNS)
		psample_look_back(&inquiry);
	return inquiry.evidence != PSAMPLE_NO_EVIDENCE;
}

int psample_decode_rule(struct psample_decoder *decoder,
			struct psample_elf *elf, uint64_t address, int returned,
			struct psample_rule *rule)
{
	uint32_t pc = (uint32_t)address;

	if (!psample_decoder_open(decoder, elf, address - (returned ? 2 : 0)))
		return 0;
	/* MIPS keeps the mode in its pc, but ARM's samples come without it. */
	if (PSAMPLE_IS(elf->machine, PSAMPLE_ARM) && !returned &&
	    (pc & 3 || psample_looks_like_thumb(&decoder->search.code, pc)))
		pc |= 1;
	return psample_inquire(
		&decoder->search, pc,
		returned ? PSAMPLE_AFTER_CALL : PSAMPLE_INTERRUPTED, rule);
}

static int psample_is_frameless(struct psample_paths *search, uint32_t pc)
{
	struct psample_rule rule;

	return psample_inquire(search, pc, PSAMPLE_IS_FRAMED, &rule) &&
	       psample_is_leaf_rule(search->abi, &rule);
}

/* The instruction that holds the byte at @at, with its mode bit. */
static uint32_t psample_instruction_around(struct psample_segment *code,
					   uint32_t at)
{
	if (PSAMPLE_IS(code->machine, PSAMPLE_ARM) &&
	    psample_looks_like_thumb(code, at))
		return (at | 1) - (psample_splits_thumb(code, at) ? 2 : 0);
	if (PSAMPLE_IS(code->machine, PSAMPLE_MIPS) &&
	    psample_looks_like_mips16(code, at))
		return at | 1;
	return at & -psample_stride(code, 0);
}

static uint32_t psample_cached_entry(struct psample_decoder *decoder,
				     uint32_t file, uint32_t pc)
{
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
static uint32_t psample_find_start(struct psample_decoder *decoder,
				   uint32_t file, uint32_t pc)
{
	struct psample_paths *search = &decoder->search;
	unsigned tries;

	for (tries = 0; pc && tries < PSAMPLE_MAX_ENTRY_TRIES; tries++) {
		if (psample_is_frameless(search, pc)) {
			pc = psample_cached_entry(decoder, file, pc);
			if (!pc || psample_is_frameless(search, pc))
				return pc;
		}
		pc = psample_last_allocation(search, pc,
					     PSAMPLE_MAX_FUNCTION_SIZE);
	}
	return 0;
}

uint64_t psample_decode_start(struct psample_decoder *decoder,
			      struct psample_elf *elf, uint64_t address)
{
	uint32_t pc, start;

	if (!psample_decoder_open(decoder, elf, address))
		return 0;
	pc = psample_instruction_around(&decoder->search.code,
					(uint32_t)address);
	start = psample_find_start(decoder, elf->file.id, pc);
	return start ? address - ((uint32_t)address - (start & ~1u)) : 0;
}
