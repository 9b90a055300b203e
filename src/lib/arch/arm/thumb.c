/* Thumb and Thumb-2. */
#include "arm.h"

/* What pc-relative loads count from. */
static uint32_t psample_thumb_origin(uint32_t pc)
{
	return (pc + 4) & ~3u;
}

/* add, cmp, mov, bx and blx, which reach all 16 registers. */
static void psample_thumb_high(uint32_t half, uint32_t pc,
			       struct psample_step *step)
{
	unsigned to = (half & 7) | (half >> 4 & 8), from = half >> 3 & 15;

	if (half == 0x46c0) {
		step->flow = PSAMPLE_PADDING;
	} else if (half == 0x4778) { /* bx pc */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  psample_thumb_origin(pc));
	} else if (half >> 8 == 0x47) {
		step->flow = half & 0x80 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via = (uint8_t)from;
		if (half & 7)
			step->flow = PSAMPLE_TRAP;
	} else if (half >> 8 != 0x45) {
		psample_step_combine(step, to, from,
				     half & 0x200 ? (unsigned)PSAMPLE_ZERO : to,
				     0);
	}
}

static void psample_thumb_miscellany(uint32_t half, uint32_t pc,
				     struct psample_step *step)
{
	uint32_t size = (half & 127) * 4;

	if ((half & 0x500) == 0x100) /* cbz, cbnz */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + 4 + (half >> 2 & 62) + (half >> 3 & 64));
	else if (half >> 8 == 0xb0)
		psample_step_add(step, PSAMPLE_ARM_SP, PSAMPLE_ARM_SP,
				 half & 0x80 ? -size : size);
	else if (half >> 9 == 0xb4 >> 1) /* push */
		psample_arm_effects(
			0xe92d0000 | (half & 255) | (half & 256) << 6, 0, step);
	else if (half >> 9 == 0xbc >> 1) /* pop */
		psample_arm_effects(
			0xe8bd0000 | (half & 255) | (half & 256) << 7, 0, step);
	else if (half == 0xbf00)
		step->flow = PSAMPLE_PADDING;
	else if (half >> 8 == 0xbf)
		step->it = half & 15 ? (uint8_t)half : 0;
	else if ((half & 0x700) == 0x200) /* extensions and reversals */
		step->clobbers = 1u << (half & 7);
	else
		step->flow = PSAMPLE_TRAP;
}

static void psample_thumb_narrow(uint32_t half, uint32_t pc,
				 struct psample_step *step)
{
	unsigned low = half & 7, middle = half >> 3 & 7, high = half >> 8 & 7;
	unsigned loads = half & 0x800, condition = half >> 8 & 15;
	uint32_t byte = half & 255, small = half >> 6 & 7;

	switch (half >> 12) {
	case 0:
	case 1:
		if (!half)
			step->flow = PSAMPLE_TRAP;
		if (half >> 10 == 7)
			psample_step_add(step, low, middle,
					 half & 0x200 ? -small : small);
		else
			step->clobbers = 1u << low;
		break;
	case 2:
		if (!loads)
			psample_step_add(step, high, PSAMPLE_ZERO, byte);
		break;
	case 3:
		psample_step_add(step, high, high, loads ? -byte : byte);
		break;
	case 4:
		if (loads)
			psample_step_move(step, 0, high, PSAMPLE_ZERO,
					  psample_thumb_origin(pc) + byte * 4);
		else if (half & 0x400)
			psample_thumb_high(half, pc, step);
		else if (!(0x0d00 >> (half >> 6 & 15) & 1)) /* tst, cmp, cmn */
			step->clobbers = 1u << low;
		break;
	case 5:
		if (half >= 0x5600)
			step->clobbers = 1u << low;
		break;
	case 6:
	case 7:
	case 8:
		if (loads)
			step->clobbers = 1u << low;
		break;
	case 9:
		psample_step_move(step, !loads, high, PSAMPLE_ARM_SP, byte * 4);
		break;
	case 10:
		psample_step_add(step, high,
				 loads ? PSAMPLE_ARM_SP : PSAMPLE_ARM_PC,
				 byte * 4);
		break;
	case 11:
		psample_thumb_miscellany(half, pc, step);
		break;
	case 12:
		step->clobbers = 1u << high | (loads ? byte : 0);
		break;
	case 13:
		if (condition < 14)
			psample_step_jump(
				step, condition,
				pc + 4 + psample_signed_bits(half, 0, 8) * 2);
		else if (condition == 14) /* udf */
			step->flow = PSAMPLE_TRAP;
		break;
	default:
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + 4 +
					  psample_signed_bits(half, 0, 11) * 2);
	}
}

/* "movs, lsls" is how Thumb-1 comes by the size of a large frame. */
static void psample_thumb_shifted_constant(struct psample_segment *code,
					   uint32_t half, uint32_t pc,
					   struct psample_step *step)
{
	uint32_t before = half < 0x800 ? psample_segment_half(code, pc - 2) : 0;

	if (before >> 8 == (0x20 | (half >> 3 & 7))) {
		step->clobbers = 0;
		psample_step_add(step, half & 7, PSAMPLE_ZERO,
				 (before & 255) << (half >> 6));
	}
}

static void psample_thumb_branch(uint32_t word, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t j1 = word >> 13 & 1, j2 = word >> 11 & 1;
	uint32_t sign = psample_signed_bits(word, 26, 1);
	uint32_t target = pc + 4 + (word & 0x7ff) * 2;
	unsigned condition = psample_bits(word, 22, 4);

	if (word & 0x5000) {
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  target + (psample_bits(word, 16, 10) << 12) +
					  ((sign << 22) ^ (j1 ^ 1) << 23 ^
					   (j2 ^ 1) << 22));
		if (word & 0x4000)
			step->flow = PSAMPLE_CALL;
		if (!(word & 0x1000)) /* blx */
			step->target &= ~3u;
	} else if (condition < 14)
		psample_step_jump(step, condition,
				  target + (psample_bits(word, 16, 6) << 12 |
					    j1 << 18 | j2 << 19 | sign << 20));
	else if (word >> 20 == 0xf7f) /* udf */
		step->flow = PSAMPLE_TRAP;
	else if (word == 0xf3af8000)
		step->flow = PSAMPLE_PADDING;
}

static void psample_thumb_arithmetic(uint32_t word, struct psample_step *step)
{
	unsigned to = psample_bits(word, 8, 4),
		 from = psample_bits(word, 16, 4);
	unsigned opcode = psample_bits(word, 21, 5);
	uint32_t value = (word >> 15 & 0x800) | (word >> 4 & 0x700) |
			 (word & 255);
	int immediate = word >> 28 == 15;
	unsigned subtracts;

	if (to == PSAMPLE_ARM_PC) /* a comparison */
		return;
	if (!immediate)
		opcode &= 15;
	subtracts = opcode == 13 || opcode == 21;
	if (opcode == 18 || opcode == 22) { /* movw, movt */
		value |= from << 12;
		if (opcode == 18)
			psample_step_add(step, to, PSAMPLE_ZERO, value);
		else
			psample_step_add(step, to, to, value << 16);
		return;
	}
	if (opcode == 2 && from == PSAMPLE_ARM_PC) /* mov */
		from = PSAMPLE_ZERO;
	else if (opcode != 8 && opcode != 16 && !subtracts)
		from = PSAMPLE_UNTRACKED;
	if (!immediate) {
		psample_step_combine(
			step, to, from,
			word & 0x70f0 ? (unsigned)PSAMPLE_UNTRACKED : word & 15,
			subtracts);
		return;
	}
	/* Repeated bytes, the other form, are never the size of a frame. */
	if (opcode < 16 && value > 0x3ff)
		value = (128 | (value & 127)) << (32 - (value >> 7));
	psample_step_add(step, to, from, subtracts ? -value : value);
}

/* Loads and stores of one register, which it hands on in ARM's encoding. */
static void psample_thumb_single(uint32_t word, uint32_t pc,
				 struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4), loads = word >> 20 & 1;
	uint32_t arm = 0xe4000000 | (word & 0x001ff000);

	if (psample_bits(word, 21, 2) != 2) {
		if (!loads || reg == PSAMPLE_ARM_PC) /* or a hint */
			return;
		step->clobbers = 1u << reg;
	}
	if (word >> 23 & 1 || psample_bits(word, 16, 4) == PSAMPLE_ARM_PC)
		psample_arm_effects(arm | 1 << 24 | (word & 0x00800fff),
				    psample_thumb_origin(pc), step);
	else if (word & 0x800)
		psample_arm_effects(arm | (word & 0x600) << 14 |
					    (word & 0x100) << 13 | (word & 255),
				    0, step);
	else if (loads)
		psample_step_add(step, reg, PSAMPLE_UNTRACKED, 0);
}

/* Pairs, exclusive loads and stores, and table branches. */
static void psample_thumb_pair(struct psample_segment *code, uint32_t word,
			       uint32_t pc, struct psample_step *step)
{
	uint32_t first;

	if (word & 0x01200000) {
		psample_arm_effects(0xe4000000 | (word & 0x01bff000) |
					    (word & 255) * 4,
				    psample_thumb_origin(pc), step);
		step->regs[step->count++] = word >> 8 & 15;
	} else if ((word & 0xffffffe0) == 0xe8dff000) {
		first = psample_segment_half(code, pc + 4);
		if (!(word & 16))
			first = code->big_endian ? first >> 8 : first & 255;
		step->flow = PSAMPLE_SWITCH;
		step->target = pc + 4 + first * 2;
	} else {
		step->clobbers = 1u << (word >> (word >> 20 & 1 ? 12 : 8) & 15);
	}
}

static void psample_thumb_wide(struct psample_segment *code, uint32_t word,
			       uint32_t pc, struct psample_step *step)
{
	switch (psample_bits(word, 25, 4)) {
	case 4:
		if (word >> 22 & 1)
			psample_thumb_pair(code, word, pc, step);
		else
			psample_arm_effects(word, 0, step);
		break;
	case 6:
	case 7:
		if (word >> 24 != 0xef) /* which is for vectors */
			psample_arm_effects(word, psample_thumb_origin(pc),
					    step);
		break;
	case 5:
	case 8:
	case 9:
	case 10:
	case 11:
		if (word >> 28 == 15 && word & 0x8000)
			psample_thumb_branch(word, pc, step);
		else
			psample_thumb_arithmetic(word, step);
		break;
	case 12:
		if ((word & 0x01100000) != 0x01000000) /* likewise */
			psample_thumb_single(word, pc, step);
		break;
	case 13:
		step->clobbers = 1u << psample_bits(word, 8, 4);
		if (psample_bits(word, 23, 2) == 3) /* a long product */
			step->clobbers |= 1u << psample_bits(word, 12, 4);
		break;
	}
}

/* GCC's large switches jump through a table of words that comes next. */
static void psample_thumb_switch(struct psample_segment *code, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t table = (pc + step->size + 1) & ~3u;
	uint32_t before = psample_segment_half(code, pc - 2);

	step->target = psample_segment_word(code, table);
	if (step->size == 4 && before >> 11 == 0x14 &&
	    psample_segment_half(code, pc) == (0xf850 | (before >> 8 & 7))) {
		step->flow = PSAMPLE_SWITCH; /* adr, ldr.w pc */
	} else if (before >> 8 == 0x44 && psample_segment_half(code, pc - 6) ==
						  (0xf850u | step->via)) {
		step->flow = PSAMPLE_SWITCH; /* ldr.w, add, bx */
		step->target += table;
	}
}

void psample_thumb_step(struct psample_segment *code, uint32_t pc,
			struct psample_step *step)
{
	uint32_t half = psample_segment_half(code, pc);

	/* The top of a negative literal, unless it shifts 64-bit vectors. */
	if (half == 0xffff &&
	    (psample_segment_half(code, pc + 2) & 0xa90) != 0x90) {
		step->size = 2;
		step->flow = PSAMPLE_TRAP;
	} else if (half < PSAMPLE_THUMB_WIDE) {
		step->size = 2;
		psample_thumb_narrow(half, pc, step);
		psample_thumb_shifted_constant(code, half, pc, step);
	} else {
		psample_thumb_wide(
			code, half << 16 | psample_segment_half(code, pc + 2),
			pc, step);
	}
	psample_arm_notice_jump(step);
	if (step->flow == PSAMPLE_INDIRECT)
		psample_thumb_switch(code, pc, step);
}

int psample_splits_thumb(struct psample_segment *code, uint32_t pc)
{
	unsigned run = 0;
	uint32_t half;

	/* Above 0xff00, it is more often the top of a negative literal. */
	do
		half = psample_segment_half(code, pc - 2 * ++run);
	while (run < 32 && half >= PSAMPLE_THUMB_WIDE &&
	       (run > 1 || half < 0xff00));
	return !(run & 1);
}
