/* Reading x86-64 instructions, for the code without tables: musl, above all. */
#ifndef PSAMPLE_ARCH_X86_H
#define PSAMPLE_ARCH_X86_H

#include "../step.h"

enum psample_x86_kind {
	PSAMPLE_X86_OTHER,
	PSAMPLE_X86_PUSH,
	PSAMPLE_X86_PUSH_BP,
	PSAMPLE_X86_POP,
	PSAMPLE_X86_POP_BP,
	PSAMPLE_X86_LEAVE,
	PSAMPLE_X86_ADD_SP,	/* of .operand */
	PSAMPLE_X86_SP_FROM_BP, /* plus .operand */
	PSAMPLE_X86_BP_FROM_SP,
	PSAMPLE_X86_LOSE_SP,
	PSAMPLE_X86_CALL,
	PSAMPLE_X86_BRANCH, /* by .operand, as is a jump */
	PSAMPLE_X86_JUMP,
	PSAMPLE_X86_COMPUTED_JUMP,
	PSAMPLE_X86_RETURN, /* or a tail call through the GOT */
	PSAMPLE_X86_TRAP
};

/* One instruction, as far as it bears on the stack. */
struct psample_x86_step {
	enum psample_x86_kind kind;
	uint32_t operand;
};

/* Passes the instruction at @cur. */
struct psample_x86_step psample_x86_get_step(struct psample_cursor *cur);

/* The rule at @address, which is a return address if @returned. */
int psample_x86_rule(struct psample_elf *elf, uint64_t address, int returned,
		     struct psample_rule *rule);

/* Whether the function at @from may end with a jump to the one at @to. */
int psample_x86_may_jump(struct psample_elf *elf, uint64_t from, uint64_t to);

#endif
