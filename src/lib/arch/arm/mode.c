/* Telling Thumb from ARM, by the bytes alone. */
#include "arm.h"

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
static int psample_thumb_evidence(struct psample_segment *code, uint32_t at,
				  uint32_t reach)
{
	int before = 0, after = 0;
	uint32_t distance;

	at &= ~3u;
	for (distance = reach; distance; distance -= 4) {
		before += psample_thumb_likeness(
			psample_segment_word(code, at - distance));
		before = PSAMPLE_MAX(-12, PSAMPLE_MIN(before, 12));
	}
	for (distance = reach; distance; distance -= 4) {
		after = PSAMPLE_MAX(-14, PSAMPLE_MIN(after, 14));
		after += psample_thumb_likeness(
			psample_segment_word(code, at + distance - 4));
	}
	return before + after;
}

int psample_looks_like_thumb(struct psample_segment *code, uint32_t at)
{
	int near = psample_thumb_evidence(code, at, 20);

	return (abs(near) >= 20 ? near :
				  psample_thumb_evidence(code, at, 128)) >= 0;
}
