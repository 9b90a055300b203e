#include "step.h"

enum {
	PSAMPLE_EF_ARM_BE8 = 0x00800000 /* only the data is big-endian */
};

int psample_segment_open(struct psample_segment *code, struct psample_elf *elf,
			 psample_word address)
{
	const struct psample_span *span = psample_elf_code(elf, address);

	code->arch = psample_arch_of(elf->machine);
	if (!span || !code->arch)
		return 0;
	code->elf = elf;
	code->offset = (size_t)span->offset;
	code->start = (uint32_t)span->address;
	code->size = (uint32_t)span->size;
	code->window_size = 0;
	code->big_endian = elf->big_endian &&
			   psample_has(code->arch, PSAMPLE_CODE_LIKE_DATA) &&
			   !(elf->flags & PSAMPLE_EF_ARM_BE8);
	return !(code->start & 1);
}

/* Moves the window over @at, and returns whether it could. */
static int psample_segment_slide(struct psample_segment *code, uint32_t at)
{
	uint32_t within = at - code->start;
	uint32_t back = ((uint32_t)code->offset + within) % PSAMPLE_BLOCK_SIZE;
	size_t size = 0;

	if (within >= code->size)
		return 0;
	within -= PSAMPLE_MIN(back & ~1u, within);
	code->bytes = psample_file_peek(&code->elf->file, code->offset + within,
					&size);
	if (!code->bytes)
		code->size = within;
	code->window = code->start + within;
	code->window_size = (uint32_t)PSAMPLE_MIN(size, code->size - within) &
			    ~1u;
	return at - code->window < code->window_size;
}

uint32_t psample_segment_half(struct psample_segment *code, uint32_t at)
{
	const uint8_t *bytes;

	at &= ~1u;
	if (at - code->window >= code->window_size &&
	    !psample_segment_slide(code, at))
		return 0;
	bytes = code->bytes + (at - code->window);
	return (uint32_t)(code->big_endian ? bytes[0] << 8 | bytes[1] :
					     bytes[1] << 8 | bytes[0]);
}

uint32_t psample_segment_word(struct psample_segment *code, uint32_t at)
{
	uint32_t within = (at & ~1u) - code->window, first, second;

	if (code->big_endian == PSAMPLE_BIG_ENDIAN &&
	    within < code->window_size && within + 2 < code->window_size) {
		memcpy(&first, code->bytes + within, sizeof(first));
		return first;
	}
	first = psample_segment_half(code, at);
	second = psample_segment_half(code, at + 2);

	return code->big_endian ? first << 16 | second : second << 16 | first;
}

static uint16_t psample_in_order(uint16_t half, int swapped)
{
	return swapped ? (uint16_t)(half << 8 | half >> 8) : half;
}

uint32_t psample_sift(struct psample_segment *code,
		      const struct psample_sieve *sieve, uint32_t pc,
		      uint32_t back, uint32_t range)
{
	int swapped = code->big_endian != PSAMPLE_BIG_ENDIAN;
	uint32_t stride = psample_stride(code, pc), from = pc & ~1u;
	uint32_t mask = psample_in_order(sieve->mask, swapped);
	uint32_t value = psample_in_order(sieve->value, swapped);
	uint32_t other_mask = psample_in_order(sieve->other_mask, swapped);
	uint32_t other_value = psample_in_order(sieve->other_value, swapped);

	if (stride == 4 && sieve->upper != code->big_endian)
		from += 2;
	while (back <= range) {
		int32_t at, last;
		uint16_t half;

		psample_segment_half(code, from - back);
		if (from - back - code->window >= code->window_size)
			return range + 1;
		at = (int32_t)(from - back - code->window);
		last = at - (int32_t)PSAMPLE_MIN(range - back, (uint32_t)at);
		do {
			memcpy(&half, code->bytes + at, sizeof(half));
			if ((half & mask) == value ||
			    (half & other_mask) == other_value)
				return from - code->window - (uint32_t)at;
		} while ((at -= (int32_t)stride) >= last);
		back = from - code->window - (uint32_t)at;
	}
	return back;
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
	if (pc - code->start >= code->size ||
	    (pc & 2 && psample_stride(code, pc) == 4))
		step->flow = PSAMPLE_TRAP;
	else
		code->arch->decoding.step(code, pc, step);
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
	step->offset = before ? 0 : -step->offset;
}
