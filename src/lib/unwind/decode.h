/*
 * Unwinding by reading the instructions. Addresses are the module's virtual
 * ones; in a return address, bit 0 marks Thumb or MIPS16e code.
 */
#ifndef PSAMPLE_UNWIND_DECODE_H
#define PSAMPLE_UNWIND_DECODE_H

#include "query.h"

/* Scratch space; all zero at first. */
struct psample_decoder {
	struct psample_query query;
	uint32_t file; /* that it is about */
	/*
	 * Unless it is 0, the search for a rule pauses after this CPU time, and
	 * sets .unfinished. It goes on if the same rule is asked for next.
	 */
	uint64_t deadline;
	int unfinished;
	struct psample_paths search;
	/* The entries last found, which every frame of a function asks for. */
	struct {
		uint32_t file, pc, entry;
	} entries[256];
};

/*
 * The rule at @address: a return address with its mode bit if @returned, or
 * else an interrupted instruction, whose mode is worked out unless bit 0 is
 * set. Returns whether there is a rule.
 */
int psample_decode_rule(struct psample_decoder *decoder,
			struct psample_elf *elf, psample_word address,
			int returned, struct psample_rule *rule);

/*
 * PSAMPLE_CALL or PSAMPLE_PADDING if @address follows one, on any architecture.
 * A direct call sets *@callee.
 */
unsigned psample_flow_before(struct psample_elf *elf, psample_word address,
			     uint32_t *callee);

/* Whether a function starts at @address. That is far quicker than a search. */
int psample_decode_is_start(struct psample_decoder *decoder,
			    struct psample_elf *elf, psample_word address);

/*
 * The start of the function around @address, without a mode bit; or 0.
 * @address has no mode bit either, and may lie inside an instruction. x86's
 * starts are not sought.
 */
psample_word psample_decode_start(struct psample_decoder *decoder,
				  struct psample_elf *elf,
				  psample_word address);

/* Whether the call before @address was made on a stack that was just loaded. */
int psample_follows_new_stack(struct psample_elf *elf, psample_word address);

/* Whether the function at @from may end with a jump to the one at @to. */
int psample_may_jump(struct psample_decoder *decoder, struct psample_elf *elf,
		     psample_word from, psample_word to);

#endif
