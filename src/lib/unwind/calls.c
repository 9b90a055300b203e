/* Whether an address follows a call, as every true return address does. */
#include "decode.h"

/* The length of the x86 instruction "call *operand" at @code, or 0. */
static unsigned psample_x86_indirect_call(const uint8_t *code)
{
	unsigned mode = code[1] >> 6, base = code[1] & 7, length = 2;

	if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
		return 0;
	if (mode == 3)
		return length;
	if (base == 4) {
		base = code[2] & 7;
		length++;
	}
	return length + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static int psample_follows_x86_call(struct psample_segment *code, uint32_t pc)
{
	uint8_t bytes[8] = { 0 };
	unsigned i;

	for (i = 0; i < 7; i++)
		bytes[i] = (uint8_t)(psample_segment_half(code, pc - 7 + i) >>
				     ((pc - 7 + i) & 1) * 8);
	for (i = 2; i <= 7; i++)
		if (psample_x86_indirect_call(bytes + 7 - i) == i)
			return 1;
	return bytes[2] == 0xe8;
}

/* jal and jalr that link, and their short forms. */
static int psample_follows_riscv_call(struct psample_segment *code, uint32_t pc,
				      unsigned word_size)
{
	uint32_t word = psample_segment_word(code, pc - 4), half = word >> 16;

	return !(pc & 1) &&
	       ((word & 0xfff) == 0x0ef || (word & 0x7fff) == 0x00e7 ||
		((half & 0xf07f) == 0x9002 && half != 0x9002) ||
		(word_size == 4 && (half & 0xe003) == 0x2001));
}

int psample_follows_call(struct psample_decoder *decoder,
			 struct psample_elf *elf, uint64_t address)
{
	struct psample_segment *code = &decoder->search.code;
	uint32_t pc = (uint32_t)address, back;
	struct psample_step step;

	/* A call that never returns may be the last thing in its segment. */
	if (!psample_segment_open(code, elf, address - 2))
		return 0;
	if (psample_is_x86(elf->machine))
		return psample_follows_x86_call(code, pc);
	if (PSAMPLE_IS(elf->machine, PSAMPLE_RISCV))
		return psample_follows_riscv_call(code, pc, elf->word);
	if (pc & 1 ? PSAMPLE_IS(elf->machine, PSAMPLE_AARCH64) : pc & 2)
		return 0;
	for (back = 2; back <= 8; back += 2) {
		psample_step_at(code, pc - back, &step);
		if (step.flow == PSAMPLE_CALL &&
		    step.size + (step.delay ? pc & 1 ? 2u : 4u : 0) == back)
			return 1;
	}
	return 0;
}
