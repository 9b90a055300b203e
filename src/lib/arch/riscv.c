/* 64-bit RISC-V, with the compressed instructions. */
#include "step.h"

enum {
	PSAMPLE_RISCV_RA = 1,
	PSAMPLE_RISCV_SP,
	PSAMPLE_RISCV_T1 = 6
};

/* Immediates are scattered: moves @count bits from bit @low to bit @to. */
static uint32_t psample_part(uint32_t word, unsigned low, unsigned count,
			     unsigned to)
{
	return psample_bits(word, low, count) << to;
}

/* Makes bit @from the sign of an immediate, from bit @to up. */
static uint32_t psample_sign(uint32_t word, unsigned from, unsigned to)
{
	return psample_signed_bits(word, from, 1) << to;
}

static uint32_t psample_riscv_jal_offset(uint32_t word)
{
	return psample_sign(word, 31, 20) | psample_part(word, 21, 10, 1) |
	       psample_part(word, 20, 1, 11) | psample_part(word, 12, 8, 12);
}

static uint32_t psample_riscv_branch_offset(uint32_t word)
{
	return psample_sign(word, 31, 12) | psample_part(word, 25, 6, 5) |
	       psample_part(word, 8, 4, 1) | psample_part(word, 7, 1, 11);
}

static uint32_t psample_riscv_c_j_offset(uint32_t half)
{
	return psample_sign(half, 12, 11) | psample_part(half, 11, 1, 4) |
	       psample_part(half, 9, 2, 8) | psample_part(half, 8, 1, 10) |
	       psample_part(half, 7, 1, 6) | psample_part(half, 6, 1, 7) |
	       psample_part(half, 3, 3, 1) | psample_part(half, 2, 1, 5);
}

static uint32_t psample_riscv_c_branch_offset(uint32_t half)
{
	return psample_sign(half, 12, 8) | psample_part(half, 10, 2, 3) |
	       psample_part(half, 5, 2, 6) | psample_part(half, 3, 2, 1) |
	       psample_part(half, 2, 1, 5);
}

static uint32_t psample_riscv_addi16sp_addend(uint32_t half)
{
	return psample_sign(half, 12, 9) | psample_part(half, 6, 1, 4) |
	       psample_part(half, 5, 1, 6) | psample_part(half, 3, 2, 7) |
	       psample_part(half, 2, 1, 5);
}

static void psample_riscv_jump_via(struct psample_step *step, unsigned link,
				   unsigned via)
{
	step->via = (uint8_t)via;
	/* Tail calls go through t1, and PLT stubs link to it. */
	if (link == PSAMPLE_RISCV_RA)
		step->flow = PSAMPLE_CALL;
	else if (via == PSAMPLE_RISCV_RA || via == PSAMPLE_RISCV_T1 ||
		 link == PSAMPLE_RISCV_T1)
		step->flow = PSAMPLE_LEAVE;
	else if (link == PSAMPLE_ZERO)
		step->flow = PSAMPLE_INDIRECT;
	else
		step->flow = PSAMPLE_TRAP;
}

static void psample_riscv_compressed(uint32_t half, uint32_t pc,
				     struct psample_step *step)
{
	unsigned rd = psample_register_at(half, 7), links = half >> 12 & 1;
	unsigned rs2 = psample_register_at(half, 2);
	unsigned short_rd = 8 + psample_bits(half, 2, 3);
	uint32_t small = psample_sign(half, 12, 5) | psample_bits(half, 2, 5);

	step->size = 2;
	switch ((half & 3) << 3 | half >> 13) {
	case 000: /* addi4spn */
		psample_step_add(step, short_rd, PSAMPLE_RISCV_SP,
				 psample_part(half, 11, 2, 4) |
					 psample_part(half, 7, 4, 6) |
					 psample_part(half, 6, 1, 2) |
					 psample_part(half, 5, 1, 3));
		if (!half)
			step->flow = PSAMPLE_TRAP;
		break;
	case 002: /* lw */
	case 003: /* ld */
		step->clobbers = 1u << short_rd;
		break;
	case 010: /* addi */
	case 011: /* addiw */
		psample_step_add(step, rd, rd, small);
		if (half == 1)
			step->flow = PSAMPLE_PADDING;
		break;
	case 012: /* li */
		psample_step_add(step, rd, PSAMPLE_ZERO, small);
		break;
	case 013: /* addi16sp, lui */
		if (rd == PSAMPLE_RISCV_SP)
			psample_step_add(step, rd, rd,
					 psample_riscv_addi16sp_addend(half));
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, small << 12);
		break;
	case 014: /* arithmetic */
		step->clobbers = 1u << (8 + psample_bits(half, 7, 3));
		break;
	case 015: /* j */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_riscv_c_j_offset(half));
		break;
	case 016: /* beqz */
	case 017: /* bnez */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_riscv_c_branch_offset(half));
		break;
	case 020: /* slli */
	case 022: /* lwsp */
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 023: /* ldsp */
		psample_step_move(step, 0, rd, PSAMPLE_RISCV_SP,
				  psample_part(half, 12, 1, 5) |
					  psample_part(half, 5, 2, 3) |
					  psample_part(half, 2, 3, 6));
		break;
	case 024: /* mv, add; jr, jalr; ebreak */
		if (rs2 != PSAMPLE_ZERO)
			psample_step_combine(
				step, rd, rs2,
				links ? rd : (unsigned)PSAMPLE_ZERO, 0);
		else if (rd != PSAMPLE_ZERO)
			psample_riscv_jump_via(
				step, links ? links : (unsigned)PSAMPLE_ZERO,
				rd);
		else
			step->flow = PSAMPLE_TRAP;
		break;
	case 027: /* sdsp */
		psample_step_move(step, 1, rs2, PSAMPLE_RISCV_SP,
				  psample_part(half, 10, 3, 3) |
					  psample_part(half, 7, 3, 6));
		break;
	default:
		break;
	}
}

static void psample_riscv_step(struct psample_segment *code, uint32_t pc,
			       struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	uint32_t immediate = psample_signed_bits(word, 20, 12);
	unsigned rd = psample_register_at(word, 7), major = word & 0x7f;
	unsigned rs1 = psample_register_at(word, 15);
	unsigned rs2 = psample_register_at(word, 20);

	if ((word & 0xe003) == 0x2001 && code->elf->word == 4) { /* c.jal */
		step->size = 2;
		step->flow = PSAMPLE_CALL;
	} else if ((word & 3) != 3) {
		psample_riscv_compressed(word & 0xffff, pc, step);
	} else if (word == 0x13) {
		step->flow = PSAMPLE_PADDING;
	} else if ((word & 0x7077) == 0x13) { /* addi, addiw */
		psample_step_add(step, rd, rs1, immediate);
	} else if ((word & 0xbe00707f) == 0x33) { /* add, sub */
		psample_step_combine(step, rd, rs1, rs2, word >> 30);
	} else if (major == 0x37) { /* lui */
		psample_step_add(step, rd, PSAMPLE_ZERO, word & 0xfffff000);
	} else if ((word & 0x707f) == 0x3003 && rs1 != PSAMPLE_ZERO) { /* ld */
		psample_step_move(step, 0, rd, rs1, immediate);
	} else if ((word & 0x707f) == 0x3023) { /* sd */
		psample_step_move(step, 1, rs2, rs1,
				  (immediate & ~31u) |
					  psample_bits(word, 7, 5));
	} else if (major == 0x63) { /* branches */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_riscv_branch_offset(word));
	} else if (major == 0x6f) { /* jal */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_riscv_jal_offset(word));
		if (rd == PSAMPLE_RISCV_RA)
			step->flow = PSAMPLE_CALL;
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, pc + 4);
	} else if (major == 0x67) {
		psample_riscv_jump_via(step, rd, rs1);
	} else if (major == 0x03 || (major & 0x53) == 0x13 || major == 0x2f) {
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	}
}

static uint64_t psample_riscv_plt_slot(struct psample_elf *elf,
				       struct psample_cursor *code, uint64_t pc)
{
	uint32_t high = psample_get_instruction(code),
		 load = psample_get_instruction(code);

	(void)elf;
	psample_skip(code, 8);
	/* auipc t3, n; lw or ld t3, n(t3); jalr t1, t3; nop */
	if ((high & 0xfff) != 0xe17 || (load & 0xfefff) != 0xe2e03)
		return 0;
	return pc + (uint64_t)(int32_t)(high & 0xfffff000) +
	       (uint64_t)((int32_t)load >> 20);
}

const struct psample_arch *psample_arch_riscv(void)
{
	static const struct psample_trampoline trampolines[] = {
		{ 304, 8, "\x93\x08\xb0\x08\x73\0\0\0" }, /* rt_sigreturn */
		{ PSAMPLE_THREAD_EXIT, 8, "\x93\x08\xd0\x05\x73\0\0\0" },
		{ 0, 0, "" }
	};
	static const struct psample_sieve to_sp = { 0, 0x0f80, 0x0100, 0, 1 };
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_RISCV,
		.traits = PSAMPLE_RECORD_BELOW_FP | PSAMPLE_EXEC_KEEPS_LINK,
		.word = 8,
		.sp = PSAMPLE_RISCV_SP,
		.pc = 0, /* perf events put it in place of register 0 */
		.roles = { PSAMPLE_RISCV_RA, 8, 8 },
		.call = { 17, 221, 94 },
		.scratch = 0xf003fce0,
		.sampled = 0xffffffff,
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 2, PSAMPLE_IF(UNWIND, psample_riscv_step), NULL,
			      NULL, &to_sp, NULL },
		.methods = { psample_riscv_plt_slot, NULL, NULL }
	};

	return &arch;
}
