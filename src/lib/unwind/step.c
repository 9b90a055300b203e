#include "step.h"

enum {
	PSAMPLE_ARM_FLAG_BE8 = 0x00800000
};

PSAMPLE_INTERNAL int psample_text_open(struct psample_text *text,
				       struct psample_elf *elf,
				       uint64_t address)
{
	const struct psample_span *code = psample_elf_code(elf, address);

	if (!code)
		return 0;
	text->cursor = psample_elf_cursor(elf, code->offset, code->size);
	text->offset = code->offset;
	text->start = (uint32_t)code->address;
	text->size = (uint32_t)code->size;
	text->flags = elf->flags;
	text->window = 1;
	text->machine = elf->machine;
	/* Since ARMv6, instructions are little-endian whatever the data is. */
	text->big_endian = elf->big_endian &&
			   (PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) ||
			    (PSAMPLE_IS(elf->machine, PSAMPLE_ARM) &&
			     !(elf->flags & PSAMPLE_ARM_FLAG_BE8)));
	return !(text->start & 1);
}

PSAMPLE_INTERNAL uint32_t psample_text_half(struct psample_text *text,
					    uint32_t at)
{
	uint32_t within = (at & ~1u) - text->start;
	uint32_t index = within % sizeof(text->bytes);
	const uint8_t *bytes = text->bytes + index;

	if (within >= (text->size & ~1u))
		return 0;
	if (text->window != within - index) {
		text->window = within - index;
		text->cursor.at = text->offset + text->window;
		psample_get_bytes(&text->cursor, text->bytes,
				  PSAMPLE_MIN(sizeof(text->bytes),
					      text->size - text->window));
	}
	return (uint32_t)(bytes[!text->big_endian] << 8 |
			  bytes[text->big_endian]);
}

PSAMPLE_INTERNAL uint32_t psample_text_word(struct psample_text *text,
					    uint32_t at)
{
	uint32_t first = psample_text_half(text, at);
	uint32_t second = psample_text_half(text, at + 2);

	return text->big_endian ? first << 16 | second : second << 16 | first;
}

PSAMPLE_INTERNAL void psample_step_at(struct psample_text *text, uint32_t pc,
				      struct psample_step *step)
{
	memset(step, 0, sizeof(*step));
	step->size = 4;
	step->condition = PSAMPLE_ALWAYS;
	step->to = PSAMPLE_UNTRACKED;
	step->other = PSAMPLE_ZERO;
	if (pc - text->start >= text->size || text->cursor.failed ||
	    (pc & 3) == 2)
		step->flow = PSAMPLE_TRAP;
	else if (PSAMPLE_IS(text->machine, PSAMPLE_ARM))
		(pc & 1 ? psample_thumb_step : psample_arm_step)(text, pc,
								 step);
	else if (PSAMPLE_IS(text->machine, PSAMPLE_MIPS))
		(pc & 1 ? psample_mips16_step : psample_mips_step)(text, pc,
								   step);
	else if (PSAMPLE_IS(text->machine, PSAMPLE_AARCH64))
		psample_aarch64_step(text, pc, step);
}

PSAMPLE_INTERNAL void psample_step_add(struct psample_step *step, unsigned to,
				       unsigned from, uint32_t addend)
{
	step->to = (uint8_t)to;
	step->from = (uint8_t)from;
	step->addend = addend;
}

PSAMPLE_INTERNAL void psample_step_combine(struct psample_step *step,
					   unsigned to, unsigned from,
					   unsigned other, unsigned subtracts)
{
	psample_step_add(step, to, from, 0);
	step->other = (uint8_t)other;
	step->subtracts = !!subtracts;
}

PSAMPLE_INTERNAL void psample_step_move(struct psample_step *step,
					unsigned stores, unsigned reg,
					unsigned base, uint32_t offset)
{
	step->stores = !!stores;
	step->regs[step->count++] = (uint8_t)reg;
	step->base = (uint8_t)base;
	step->offset = offset;
}

PSAMPLE_INTERNAL void psample_step_write_back(struct psample_step *step,
					      unsigned before)
{
	psample_step_add(step, step->base, step->base, step->offset);
	if (!before)
		step->offset = 0;
}
