/* Telling the instruction sets of one machine apart, from their bytes alone. */
#include "step.h"

enum {
	PSAMPLE_MIPS_FLAG_MIPS16 = 0x04000000
};

/*
 * How much more a word looks like two halves of Thumb than like ARM, roughly in
 * bits. Most of ARM's have the condition "always" and one of a few opcodes.
 */
static int psample_thumb_likeness(uint32_t word)
{
	static const int8_t always[16] = { -3, -9, -9, -9, -2, -7, 3, 0,
					   -1, 0,  -2, -2, 0,  0,  0, 0 };
	unsigned condition = word >> 28, opcode = word >> 24 & 15;
	unsigned low = word >> 8 & 255;
	int thumb = 0;

	/* The low half starts a 32-bit instruction, or is mov or ldr. */
	if ((low >= 0xe8 && low < 0xfc) || low == 0x46 || low == 0x68)
		thumb = 3;
	if (opcode >> 1 == 5 && condition < 15) { /* a branch, which is near */
		if ((uint8_t)((word >> 16) + 16) >= 32)
			return 4;
		thumb = 0;
	}
	/* Floating point reads the same in both, but for vmrs. */
	if ((word & 0xfc000e00) == 0xec000a00)
		return word == 0xeef1fa10 ? -6 : 0;
	if (psample_may_be_literal(word))
		return 0;
	if (condition == 14)
		return thumb + always[opcode];
	if (condition == 15 && opcode - 2 < 4) /* or ARM's vectors */
		return thumb;
	/* Conditions, and conditional opcodes, that ARM seldom uses. */
	if (condition >> 2 == 1 || condition == 15 || !(0x042e >> opcode & 1))
		return thumb + 4;
	return thumb - 1;
}

/*
 * Adds up the evidence on the way to @at from either side. The sums are capped,
 * so that a neighbour in the other set is soon forgotten.
 */
int psample_looks_like_thumb(struct psample_segment *code, uint32_t at)
{
	int before = 0, after = 0;
	uint32_t distance;

	at &= ~3u;
	for (distance = 128; distance; distance -= 4) {
		before += psample_thumb_likeness(
			psample_segment_word(code, at - distance));
		before = PSAMPLE_MAX(-12, PSAMPLE_MIN(before, 12));
	}
	for (distance = 128; distance; distance -= 4) {
		after = PSAMPLE_MAX(-14, PSAMPLE_MIN(after, 14));
		after += psample_thumb_likeness(
			psample_segment_word(code, at + distance - 4));
	}
	return before + after >= 0;
}

/* Goes by the next call, return or prologue that is typical of either set. */
int psample_looks_like_mips16(struct psample_segment *code, uint32_t at)
{
	uint32_t end = at + 16384, word, half;

	if (!(code->flags & PSAMPLE_MIPS_FLAG_MIPS16))
		return 0;
	for (at &= ~3u; at - end > 1u << 31; at += 2) {
		word = psample_segment_word(code, at);
		half = psample_segment_half(code, at);
		if (!(at & 2) && (word == 0x03e00008 || word == 0x03200008 ||
				  word == 0x0320f809 || word >> 16 == 0x27bd))
			return 0;
		if ((half & 0xff7f) == 0xe820 || (half & 0xff40) == 0x6440 ||
		    (half & 0xfff8) == 0x6538)
			return 1;
	}
	return 0;
}
