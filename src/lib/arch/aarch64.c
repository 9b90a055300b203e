/* AArch64. Constants are kept to 32 bits, which is enough for any frame. */
#include "step.h"

enum {
	PSAMPLE_AARCH64_SP = 31
};

/* Where the number 31 means the zero register, which is the usual case. */
static unsigned psample_aarch64_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg == 31 ? (unsigned)PSAMPLE_ZERO : reg;
}

static void psample_aarch64_immediate(uint32_t word, struct psample_step *step)
{
	unsigned rd = psample_aarch64_register(word, 0);
	unsigned shift = psample_bits(word, 21, 2) * 16;
	unsigned opcode = psample_bits(word, 29, 2);
	uint32_t value;

	switch (psample_bits(word, 23, 3)) {
	case 2: /* add, sub */
		value = psample_bits(word, 10, 12) << (word >> 22 & 1) * 12;
		psample_step_add(step, opcode & 1 ? rd : word & 31,
				 psample_bits(word, 5, 5),
				 opcode & 2 ? -value : value);
		break;
	case 4: /* logic, which can align sp */
		psample_step_add(step, opcode == 3 ? rd : word & 31,
				 PSAMPLE_UNTRACKED, 0);
		break;
	case 5: /* movn, movz, movk */
		value = shift < 32 ? psample_bits(word, 5, 16) << shift : 0;
		psample_step_add(step, rd,
				 opcode == 3 ? rd : (unsigned)PSAMPLE_ZERO,
				 opcode ? value : ~value);
		break;
	default:
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	}
}

static void psample_aarch64_branch(uint32_t word, uint32_t pc,
				   struct psample_step *step)
{
	unsigned rn = psample_bits(word, 5, 5);

	if (psample_bits(word, 26, 5) == 5) { /* b, bl */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_signed_bits(word, 0, 26) * 4);
		if (word >> 31)
			step->flow = PSAMPLE_CALL;
	} else if (psample_bits(word, 25, 6) == 27) { /* tbz, tbnz */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_signed_bits(word, 5, 14) * 4);
	} else if (psample_bits(word, 25, 6) == 26 || word >> 24 == 0x54) {
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_signed_bits(word, 5, 19) * 4);
	} else if (word >> 25 == 0x6b) { /* br, blr, ret; signed ones too */
		step->via = (uint8_t)(rn == 31 ? 30 : rn);
		if (word >> 21 & 1)
			step->flow = PSAMPLE_CALL;
		else if (word >> 22 & 1 || rn >> 1 == 8) /* x16, x17 */
			step->flow = PSAMPLE_LEAVE;
		else
			step->flow = PSAMPLE_INDIRECT;
	} else if (word >> 24 == 0xd4 && word != 0xd4000001) { /* but svc */
		step->flow = PSAMPLE_TRAP;
	} else if (word == 0xd503201f) {
		step->flow = PSAMPLE_PADDING;
	}
}

static void psample_aarch64_move(uint32_t word, struct psample_step *step)
{
	unsigned vector = word >> 26 & 1, size = word >> 30;
	unsigned base = psample_bits(word, 5, 5), stores = !(word >> 22 & 1);
	unsigned rt = vector ? (unsigned)PSAMPLE_UNTRACKED :
			       psample_aarch64_register(word, 0);
	unsigned indexing = psample_bits(word, 10, 2);

	if (psample_bits(word, 28, 2) == 2) { /* a pair */
		indexing = psample_bits(word, 23, 2);
		psample_step_move(step, stores, rt, base,
				  psample_signed_bits(word, 15, 7)
					  << (2 + (vector ? size : size >> 1)));
		step->regs[step->count++] =
			(uint8_t)(vector ? rt :
					   psample_aarch64_register(word, 10));
	} else if (psample_bits(word, 28, 2) != 3 ||
		   (word & 0x01200000) == 0x00200000) {
		return; /* literals, atomics and indexing by a register */
	} else if (word >> 24 & 1) {
		indexing = 0;
		if (vector && word >> 23 & 1)
			size = 4;
		psample_step_move(step, stores, rt, base,
				  psample_bits(word, 10, 12) << size);
	} else {
		psample_step_move(step, stores, rt, base,
				  psample_signed_bits(word, 12, 9));
	}
	if (indexing & 1)
		psample_step_write_back(step, indexing & 2);
}

static void psample_aarch64_step(struct psample_segment *code, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	unsigned rd = psample_aarch64_register(word, 0);
	unsigned rm = psample_aarch64_register(word, 16);

	if (!(word >> 16))
		step->flow = PSAMPLE_TRAP;
	else if (psample_bits(word, 26, 3) == 4)
		psample_aarch64_immediate(word, step);
	else if (psample_bits(word, 26, 3) == 5)
		psample_aarch64_branch(word, pc, step);
	else if ((word & 0x0a000000) == 0x08000000)
		psample_aarch64_move(word, step);
	else if ((word & 0xbfe00000) == 0x8b200000) /* add and sub, of sp too */
		psample_step_combine(
			step, word & 31, psample_bits(word, 5, 5),
			word & 0x1c00 ? (unsigned)PSAMPLE_UNTRACKED : rm,
			word >> 30 & 1);
	else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
		psample_step_add(step, rd, rm, 0);
	else if (psample_bits(word, 25, 3) == 5)
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	else if ((word & 0xffa0f81f) == 0x0420501f) /* SVE's addvl to sp */
		step->clobbers = 1u << PSAMPLE_AARCH64_SP;
}

static uint64_t psample_aarch64_plt_slot(struct psample_elf *elf,
					 struct psample_cursor *code,
					 uint64_t pc)
{
	uint32_t page = psample_get_instruction(code), load, jump;

	(void)elf;
	if (page == 0xd503245f) { /* bti c */
		page = psample_get_instruction(code);
		pc += 4;
	}
	load = psample_get_instruction(code);
	psample_skip(code, 4);
	jump = psample_get_instruction(code);
	if ((jump | 0x40) == 0xd50321df) /* autia1716 or autib1716 */
		jump = psample_get_instruction(code);
	/* adrp x16, n; ldr x17, [x16, #n]; add x16, x16, #n; br x17 */
	if ((page & 0x9f00001f) != 0x90000010 ||
	    (load & 0xffc003ff) != 0xf9400211 || jump != 0xd61f0220)
		return 0;
	page = (page >> 3 & 0x1ffffc) | (page >> 29 & 3);
	return (((pc >> 12) +
		 (uint64_t)(int32_t)psample_signed_bits(page, 0, 21))
		<< 12) +
	       (load >> 10 & 0xfff) * 8;
}

const struct psample_arch *psample_arch_aarch64(void)
{
	static const struct psample_trampoline trampolines[] = {
		{ 312, 8, "\x68\x11\x80\xd2\x01\0\0\xd4" }, /* rt_sigreturn */
		{ PSAMPLE_THREAD_EXIT, 8, "\xa8\x0b\x80\xd2\x01\0\0\xd4" },
		{ 0, 0, "" }
	};
	static const struct psample_sieve from_sp = { 0, 0x03e0, 0x03e0, 0, 1 };
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_AARCH64,
		.traits = PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_FLOATS |
			  PSAMPLE_SIGNS_RETURNS | PSAMPLE_EXACT_TABLES,
		.word = 8,
		.sp = PSAMPLE_AARCH64_SP,
		.pc = 32,
		.roles = { 30, 29, 29 },
		.call = { 8, 221, 94 },
		.scratch = 0x0007ffff,
		.sampled = UINT64_C(0x1ffffffff),
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_aarch64_step), NULL,
			      NULL, &from_sp, NULL },
		.methods = { psample_aarch64_plt_slot, NULL, NULL }
	};

	return &arch;
}
