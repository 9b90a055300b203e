#include "step.h"

enum {
	PSAMPLE_ARM_FLAG_BE8 = 0x00800000
};

int psample_segment_open(struct psample_segment *code, struct psample_elf *elf,
			 uint64_t address)
{
	const struct psample_span *span = psample_elf_code(elf, address);

	if (!span)
		return 0;
	code->cursor = psample_elf_cursor(elf, span->offset, span->size);
	code->offset = span->offset;
	code->start = (uint32_t)span->address;
	code->size = (uint32_t)span->size;
	code->flags = elf->flags;
	code->window = 1;
	code->machine = elf->machine;
	code->word = elf->word;
	/* Since ARMv6, instructions are little-endian whatever the data is. */
	code->big_endian = elf->big_endian &&
			   (PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) ||
			    (PSAMPLE_IS(elf->machine, PSAMPLE_ARM) &&
			     !(elf->flags & PSAMPLE_ARM_FLAG_BE8)));
	return !(code->start & 1);
}

uint32_t psample_segment_half(struct psample_segment *code, uint32_t at)
{
	uint32_t within = (at & ~1u) - code->start;
	uint32_t index = within % sizeof(code->bytes);
	const uint8_t *bytes = code->bytes + index;

	if (within >= code->size)
		return 0;
	if (code->window != within - index) {
		code->window = within - index;
		code->cursor.at = code->offset + code->window;
		psample_get_bytes(&code->cursor, code->bytes,
				  PSAMPLE_MIN(sizeof(code->bytes),
					      code->size - code->window));
	}
	return (uint32_t)(bytes[!code->big_endian] << 8 |
			  bytes[code->big_endian]);
}

uint32_t psample_segment_word(struct psample_segment *code, uint32_t at)
{
	uint32_t first = psample_segment_half(code, at);
	uint32_t second = psample_segment_half(code, at + 2);

	return code->big_endian ? first << 16 | second : second << 16 | first;
}

void psample_step_at(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step)
{
	/* Calling memset() would cost as much as the decoding. */
	step->it = step->stores = step->base = step->count = 0;
	step->from = step->subtracts = step->flow = step->delay = step->via = 0;
	step->offset = step->addend = step->clobbers = 0;
	step->size = 4;
	step->condition = PSAMPLE_ALWAYS;
	step->to = PSAMPLE_UNTRACKED;
	step->other = PSAMPLE_ZERO;
	if (pc - code->start >= code->size || code->cursor.failed)
		step->flow = PSAMPLE_TRAP;
	else if (PSAMPLE_IS(code->machine, PSAMPLE_RISCV))
		psample_riscv_step(code, pc, step);
	else if ((pc & 3) == 2)
		step->flow = PSAMPLE_TRAP;
	else if (PSAMPLE_IS(code->machine, PSAMPLE_ARM))
		(pc & 1 ? psample_thumb_step : psample_arm_step)(code, pc,
								 step);
	else if (PSAMPLE_IS(code->machine, PSAMPLE_MIPS))
		(pc & 1 ? psample_mips16_step : psample_mips_step)(code, pc,
								   step);
	else if (PSAMPLE_IS(code->machine, PSAMPLE_AARCH64))
		psample_aarch64_step(code, pc, step);
}

int psample_may_use(struct psample_segment *code, uint32_t pc, unsigned reg)
{
	uint32_t half;

	if (!PSAMPLE_IS(code->machine, PSAMPLE_ARM))
		return 1;
	if (!(pc & 1))
		return psample_bits(psample_segment_word(code, pc), 16, 4) ==
		       reg;
	half = psample_segment_half(code, pc);
	if (half >= 0xe800)
		return (half & 15) == reg;
	return half >> 11 == (reg == 13 ? 0xb000 >> 11 : 0x4800 >> 11);
}

void psample_step_add(struct psample_step *step, unsigned to, unsigned from,
		      uint32_t addend)
{
	step->to = (uint8_t)to;
	step->from = (uint8_t)from;
	step->addend = addend;
}

void psample_step_combine(struct psample_step *step, unsigned to, unsigned from,
			  unsigned other, unsigned subtracts)
{
	psample_step_add(step, to, from, 0);
	step->other = (uint8_t)other;
	step->subtracts = !!subtracts;
}

void psample_step_move(struct psample_step *step, unsigned stores, unsigned reg,
		       unsigned base, uint32_t offset)
{
	step->stores = !!stores;
	step->regs[step->count++] = (uint8_t)reg;
	step->base = (uint8_t)base;
	step->offset = offset;
}

void psample_step_write_back(struct psample_step *step, unsigned before)
{
	psample_step_add(step, step->base, step->base, step->offset);
	if (!before)
		step->offset = 0;
}
