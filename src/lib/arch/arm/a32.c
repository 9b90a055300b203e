/* ARM's 32-bit instructions. */
#include "arm.h"

enum {
	/* The bits of loads and stores. */
	PSAMPLE_ARM_LOADS = 1 << 20,
	PSAMPLE_ARM_WRITES_BACK = 1 << 21,
	PSAMPLE_ARM_UP = 1 << 23,
	PSAMPLE_ARM_BEFORE = 1 << 24
};

/* One load or store, with any indexing; an untracked @reg moves nothing. */
static void psample_arm_move(uint32_t word, uint32_t pc, unsigned stores,
			     unsigned reg, uint32_t offset,
			     struct psample_step *step)
{
	unsigned base = psample_bits(word, 16, 4);

	if (!(word & PSAMPLE_ARM_UP))
		offset = -offset;
	if (base == PSAMPLE_ARM_PC) {
		base = PSAMPLE_ZERO;
		offset += pc;
	}
	psample_step_move(step, stores, reg, base, offset);
	if (base != PSAMPLE_ZERO &&
	    (word & PSAMPLE_ARM_WRITES_BACK || !(word & PSAMPLE_ARM_BEFORE)))
		psample_step_write_back(step, word & PSAMPLE_ARM_BEFORE);
}

static void psample_arm_multiple(uint32_t word, struct psample_step *step)
{
	unsigned base = psample_bits(word, 16, 4), reg;
	uint32_t size, up = word & PSAMPLE_ARM_UP;

	for (reg = 0; reg < 16; reg++)
		if (word >> reg & 1)
			psample_step_move(step, ~word & PSAMPLE_ARM_LOADS, reg,
					  base, 0);
	size = 4u * step->count;
	if (word & PSAMPLE_ARM_WRITES_BACK)
		psample_step_add(step, base, base, up ? size : -size);
	step->offset = (up ? 0 : -size) - step->addend +
		       (!up == !(word & PSAMPLE_ARM_BEFORE) ? 4 : 0);
}

static void psample_arm_arithmetic(uint32_t word, struct psample_step *step)
{
	unsigned to = psample_bits(word, 12, 4),
		 from = psample_bits(word, 16, 4);
	unsigned opcode = psample_bits(word, 21, 4);
	unsigned turn = psample_bits(word, 8, 4) * 2;
	uint32_t value = (word & 255) >> turn | (word & 255) << (-turn & 31);
	int immediate = word >> 25 & 1, subtracts = opcode == 2;

	if (opcode >> 2 == 2) {
		/* Comparisons, and in their gaps movw, movt and oddments. */
		value = from << 12 | (word & 0xfff);
		if ((word & 0x0ff00000) == 0x03000000)
			psample_step_add(step, to, PSAMPLE_ZERO, value);
		else if ((word & 0x0ff00000) == 0x03400000)
			psample_step_add(step, to, to, value << 16);
		else if (!immediate && !(word >> 20 & 1))
			step->clobbers = 1u << (word & 0x80 ? from : to);
		return;
	}
	if (opcode == 13) /* mov */
		from = PSAMPLE_ZERO;
	else if (opcode != 4 && !subtracts)
		from = PSAMPLE_UNTRACKED;
	if (immediate)
		psample_step_add(step, to, from, subtracts ? -value : value);
	else
		psample_step_combine(
			step, to, from,
			word & 0xff0 ? (unsigned)PSAMPLE_UNTRACKED : word & 15,
			(unsigned)subtracts);
}

/* Multiplications, and moves of halfwords, signed bytes and pairs. */
static void psample_arm_extra(uint32_t word, uint32_t pc,
			      struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4),
		 kind = psample_bits(word, 5, 2);
	uint32_t offset = (word >> 4 & 0xf0) | (word & 15);
	int pair = kind > 1 && !(word & PSAMPLE_ARM_LOADS);

	if (!kind) {
		if (!(word >> 24 & 1))
			step->clobbers = 1u << psample_bits(word, 16, 4);
		if (word & 3 << 23)
			step->clobbers |= 1u << reg;
	} else if (pair && word >> 22 & 1) {
		psample_arm_move(word, pc, kind & 1, reg, offset, step);
		step->regs[step->count++] = (uint8_t)(reg + 1);
	} else if (pair ? kind == 2 : word & PSAMPLE_ARM_LOADS) {
		step->clobbers = (pair ? 3u : 1u) << reg;
	}
}

void psample_arm_effects(uint32_t word, uint32_t pc, struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4),
		 base = psample_bits(word, 16, 4);
	unsigned loads = word & PSAMPLE_ARM_LOADS;

	switch (psample_bits(word, 25, 3)) {
	case 0:
		if ((word & 0x90) == 0x90) {
			psample_arm_extra(word, pc, step);
			break;
		}
		/* fall through */
	case 1:
		psample_arm_arithmetic(word, step);
		break;
	case 2:
		psample_arm_move(word, pc, !loads, reg, word & 0xfff, step);
		if (loads && word >> 22 & 1) /* a byte */
			step->clobbers = 1u << reg;
		break;
	case 3:
		if ((word & 0x01f000f0) == 0x01f000f0) /* udf */
			step->flow = PSAMPLE_TRAP;
		else if (word & 16) /* media; the multiplications differ */
			step->clobbers = 1u << (psample_bits(word, 23, 2) == 2 ?
							base :
							reg);
		else if (loads)
			psample_step_add(step, reg, PSAMPLE_UNTRACKED, 0);
		break;
	case 4:
		psample_arm_multiple(word, step);
		break;
	case 6:
		/* vpush, vpop and literals; vmov to a pair of registers. */
		if (word & PSAMPLE_ARM_WRITES_BACK || base == PSAMPLE_ARM_PC) {
			psample_arm_move(word, pc, !loads, PSAMPLE_UNTRACKED,
					 (word & 255) * 4, step);
			if (word & 0x100)
				step->regs[step->count++] = PSAMPLE_UNTRACKED;
		} else if ((word & 0x01f00000) == 0x00500000) {
			step->clobbers = 1u << reg | 1u << base;
		}
		break;
	case 7:
		if ((word & 0x01100010) == 0x00100010) /* mrc, vmov */
			step->clobbers = 1u << reg;
		break;
	}
}

void psample_arm_notice_jump(struct psample_step *step)
{
	if (step->to == PSAMPLE_ARM_PC ||
	    (step->count && !step->stores &&
	     step->regs[step->count - 1] == PSAMPLE_ARM_PC)) {
		step->via = PSAMPLE_ARM_PC;
		step->flow = PSAMPLE_INDIRECT;
		/* As the PLT and the linker's veneers do. */
		if (step->count && (step->base == PSAMPLE_ARM_IP ||
				    step->base == PSAMPLE_ZERO))
			step->flow = PSAMPLE_LEAVE;
	}
}

void psample_a32_step(struct psample_segment *code, uint32_t pc,
		      struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	unsigned condition = word >> 28;

	if (psample_bits(word, 25, 3) == 5) {
		psample_step_jump(step, PSAMPLE_MIN(condition, 14u),
				  pc + 8 +
					  psample_signed_bits(word, 0, 24) * 4);
		if (condition == 15 || word >> 24 & 1)
			step->flow = PSAMPLE_CALL;
		return;
	}
	if (condition == 15) /* vectors, barriers and hints */
		return;
	step->condition = (uint8_t)condition;
	if (!word) {
		/* Go pads its code with zeros; others' lie in data. */
		step->condition = PSAMPLE_ALWAYS;
		step->flow = psample_segment_word(code, pc + 4) >> 28 ==
					     PSAMPLE_ALWAYS ?
				     PSAMPLE_PADDING :
				     PSAMPLE_TRAP;
	} else if (word == 0xe1a00000 || word == 0xe320f000) {
		step->flow = PSAMPLE_PADDING;
	} else if ((word & 0x0fffffd0) == 0x012fff10) { /* bx, blx */
		step->flow = word & 0x20 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via = word & 15;
	} else {
		psample_arm_effects(word, pc + 8, step);
	}
	psample_arm_notice_jump(step);
	if ((word & 0x0ffff010) == 0x008ff000) { /* add pc, pc, ... */
		step->flow = PSAMPLE_SWITCH;
		step->target = pc + 8;
	} else if ((word & 0x0ffffff0) == 0x079ff100) { /* ldr pc, [pc, ...] */
		step->flow = PSAMPLE_SWITCH;
		step->target = psample_segment_word(code, pc + 8);
	}
	/* Before ARMv5, "mov lr, pc" made a call of any jump. */
	if (step->flow >= PSAMPLE_INDIRECT &&
	    psample_segment_word(code, pc - 4) << 4 == 0x1a0e00f0)
		step->flow = PSAMPLE_CALL;
}
