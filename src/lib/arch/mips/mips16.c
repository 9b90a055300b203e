/* MIPS16e. */
#include "mips.h"

enum {
	PSAMPLE_MIPS16_EXTEND = 30 /* the opcode of the prefix */
};

/* Three bits name s0, s1, or one of v0 to a3. */
static unsigned psample_mips16_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 3);

	return reg < 2 ? reg + 16 : reg;
}

/* In @word, any prefix is the upper half. It replaces the @plain immediate. */
static uint32_t psample_mips16_value(uint32_t word, uint32_t plain)
{
	if (!(word >> 16))
		return plain;
	return psample_signed_bits(word, 16, 5) << 11 | (word >> 16 & 0x7e0) |
	       (word & 31);
}

static void psample_mips16_branch(uint32_t word, uint32_t pc, unsigned bits,
				  struct psample_step *step)
{
	uint32_t halves =
		psample_mips16_value(word, psample_signed_bits(word, 0, bits));

	psample_step_jump(step, bits == 8 ? PSAMPLE_SOMETIMES : PSAMPLE_ALWAYS,
			  pc + step->size + halves * 2);
}

/* save and restore */
static void psample_mips16_frame(uint32_t word, struct psample_step *step)
{
	uint32_t size = ((word >> 16 & 0xf0) | (word & 15)) * 8;
	unsigned more = psample_bits(word, 24, 3), saves = word & 0x80, reg;
	uint32_t regs = (word & 0x20) << 11 | (word & 0x10) << 13 |
			((1u << PSAMPLE_MIN(more, 6u)) - 1) << 18 |
			(uint32_t)(more == 7) << 30 | (word & 0x40) << 25;

	if (!size && !(word >> 16))
		size = 128;
	for (reg = 16; reg < 32; reg++)
		if (regs >> reg & 1)
			psample_step_move(step, saves, reg, PSAMPLE_MIPS_SP, 0);
	step->offset = (saves ? size : 0) - 4u * step->count;
	psample_step_add(step, PSAMPLE_MIPS_SP, PSAMPLE_MIPS_SP,
			 saves ? -size : size);
}

/* The instructions that name sp, ra or any of the 32 registers. */
static void psample_mips16_special(uint32_t word, uint32_t pc,
				   struct psample_step *step)
{
	unsigned to = (word >> 5 & 7) | (word & 24);

	switch (psample_bits(word, 8, 3)) {
	case 0: /* bteqz, btnez */
	case 1:
		psample_mips16_branch(word, pc, 8, step);
		break;
	case 2:
		psample_step_move(step, 1, PSAMPLE_MIPS_RA, PSAMPLE_MIPS_SP,
				  psample_mips16_value(word, (word & 255) * 4));
		break;
	case 3:
		psample_step_add(step, PSAMPLE_MIPS_SP, PSAMPLE_MIPS_SP,
				 psample_mips16_value(
					 word,
					 psample_signed_bits(word, 0, 8) * 8));
		break;
	case 4:
		psample_mips16_frame(word, step);
		break;
	case 5:
		if (to)
			psample_step_add(step, to,
					 psample_mips16_register(word, 0), 0);
		else
			step->flow = PSAMPLE_PADDING;
		break;
	case 7:
		psample_step_add(step, psample_mips16_register(word, 5),
				 word & 31, 0);
		break;
	default:
		step->flow = PSAMPLE_TRAP;
	}
}

/* Jumps through registers, and operations on two of them. */
static void psample_mips16_pair(uint32_t word, struct psample_step *step)
{
	unsigned rx = psample_mips16_register(word, 8), function = word & 31;

	if (!function) {
		step->flow = word & 0x40 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via =
			(uint8_t)(word & 0x20 ? (unsigned)PSAMPLE_MIPS_RA : rx);
		step->delay = word & 0x80 ? PSAMPLE_UNDELAYED : PSAMPLE_DELAYED;
	} else if (function == 5) { /* break */
		step->flow = PSAMPLE_TRAP;
	} else if (function == 4 || function == 6 || function == 7) {
		step->clobbers = 1u << psample_mips16_register(word, 5);
	} else if (function > 10 && function < 24) {
		step->clobbers = 1u << rx;
	}
}

void psample_mips16_step(struct psample_segment *code, uint32_t pc,
			 struct psample_step *step)
{
	uint32_t word = psample_segment_half(code, pc), scaled;
	unsigned rx, ry;

	if (word >> 11 == PSAMPLE_MIPS16_EXTEND)
		word = word << 16 | psample_segment_half(code, pc + 2);
	else if (word >> 11 != 3)
		step->size = 2;
	rx = psample_mips16_register(word, 8);
	ry = psample_mips16_register(word, 5);
	scaled = psample_mips16_value(word, (word & 255) * 4);
	switch (psample_bits(word, 11, 5)) {
	case 0:
		psample_step_add(step, rx, PSAMPLE_MIPS_SP, scaled);
		if (!word)
			step->flow = PSAMPLE_TRAP;
		break;
	case 1: /* addiu from the pc; shifts */
	case 6:
		step->clobbers = 1u << rx;
		break;
	case 2:
		psample_mips16_branch(word, pc, 11, step);
		break;
	case 3: /* jal, jalx */
		step->flow = PSAMPLE_CALL;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 4: /* beqz, bnez */
	case 5:
		psample_mips16_branch(word, pc, 8, step);
		break;
	case 8:
		psample_step_add(step, ry, rx,
				 word >> 16 ? psample_signed_bits(word, 16, 4)
							      << 11 |
						      (word >> 16 & 0x7f0) |
						      (word & 15) :
					      psample_signed_bits(word, 0, 4));
		break;
	case 9:
		psample_step_add(
			step, rx, rx,
			psample_mips16_value(word,
					     psample_signed_bits(word, 0, 8)));
		break;
	case 12:
		psample_mips16_special(word, pc, step);
		break;
	case 13:
		psample_step_add(step, rx, PSAMPLE_ZERO,
				 psample_mips16_value(word, word & 255) &
					 0xffff);
		break;
	case 16: /* loads through a register */
	case 17:
	case 19:
	case 20:
	case 21:
		step->clobbers = 1u << ry;
		break;
	case 18: /* lw and sw through sp */
	case 26:
		psample_step_move(step, word & 0x4000, rx, PSAMPLE_MIPS_SP,
				  scaled);
		break;
	case 22:
		psample_step_move(step, 0, rx, PSAMPLE_ZERO,
				  (pc & ~3u) + scaled);
		break;
	case 28: /* addu, subu */
		psample_step_combine(step, psample_mips16_register(word, 2), rx,
				     ry, word & 2);
		break;
	case 29:
		psample_mips16_pair(word, step);
		break;
	case 7: /* only in 64-bit code */
	case 15:
	case 23:
	case 30:
	case 31:
		step->flow = PSAMPLE_TRAP;
	}
}
