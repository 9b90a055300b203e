/* 64-bit RISC-V, with the compressed instructions. */
#include "step.h"

enum {
	PSAMPLE_RISCV_RA = 1,
	PSAMPLE_RISCV_SP,
	PSAMPLE_RISCV_T1 = 6
};

static unsigned psample_riscv_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg ? reg : (unsigned)PSAMPLE_ZERO;
}

/*
 * Gathers a scattered immediate. From bit @top of @word down, each letter of
 * @places says which bit of the result that is ('a' for 0), or '.' for none.
 */
static uint32_t psample_riscv_gather(uint32_t word, unsigned top,
				     const char *places)
{
	uint32_t value = 0;

	for (; *places; places++, top--)
		if (*places != '.')
			value |= (word >> top & 1) << (*places - 'a');
	return value;
}

/* The same, where bit @top is the sign. */
static uint32_t psample_riscv_signed(uint32_t word, unsigned top,
				     const char *places)
{
	return psample_signed_bits(psample_riscv_gather(word, top, places), 0,
				   (unsigned)(*places - 'a' + 1));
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
	unsigned rd = psample_riscv_register(half, 7), links = half >> 12 & 1;
	unsigned rs2 = psample_riscv_register(half, 2);
	unsigned short_rd = 8 + psample_bits(half, 2, 3);
	uint32_t small = psample_riscv_signed(half, 12, "f.....edcba");

	step->size = 2;
	switch ((half & 3) << 3 | half >> 13) {
	case 000: /* addi4spn */
		psample_step_add(step, short_rd, PSAMPLE_RISCV_SP,
				 psample_riscv_gather(half, 12, "fejihgcd"));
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
					 psample_riscv_signed(half, 12,
							      "j.....egihf"));
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, small << 12);
		break;
	case 014: /* arithmetic */
		step->clobbers = 1u << (8 + psample_bits(half, 7, 3));
		break;
	case 015: /* j */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_riscv_signed(half, 12,
							    "lejikghdcbf"));
		break;
	case 016: /* beqz */
	case 017: /* bnez */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_riscv_signed(half, 12,
							    "ied...hgcbf"));
		break;
	case 020: /* slli */
	case 022: /* lwsp */
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 023: /* ldsp */
		psample_step_move(step, 0, rd, PSAMPLE_RISCV_SP,
				  psample_riscv_gather(half, 12,
						       "f.....edihg"));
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
				  psample_riscv_gather(half, 12, "fedihg"));
		break;
	default:
		break;
	}
}

void psample_riscv_step(struct psample_segment *code, uint32_t pc,
			struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	uint32_t immediate = psample_signed_bits(word, 20, 12);
	unsigned rd = psample_riscv_register(word, 7), major = word & 0x7f;
	unsigned rs1 = psample_riscv_register(word, 15);
	unsigned rs2 = psample_riscv_register(word, 20);

	if ((word & 3) != 3) {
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
		psample_step_jump(
			step, PSAMPLE_SOMETIMES,
			pc + psample_riscv_signed(word, 31,
						  "mkjihgf.............edcbl"));
	} else if (major == 0x6f) { /* jal */
		psample_step_jump(
			step, PSAMPLE_ALWAYS,
			pc + psample_riscv_signed(word, 31,
						  "ukjihgfedcbltsrqponm"));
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
