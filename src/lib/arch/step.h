/*
 * One instruction of any set, reduced to what matters for unwinding. Addresses
 * are the low 32 bits of virtual ones, with bit 0 set in Thumb and MIPS16e.
 */
#ifndef PSAMPLE_ARCH_STEP_H
#define PSAMPLE_ARCH_STEP_H

#include "arch.h"

/* Registers go by their DWARF numbers, and these two. */
enum {
	PSAMPLE_ZERO = 32,
	PSAMPLE_UNTRACKED,
	PSAMPLE_NR_TRACKED
};

enum psample_flow {
	PSAMPLE_NEXT,
	PSAMPLE_PADDING, /* a no-op, as may lie between functions */
	PSAMPLE_CALL,
	PSAMPLE_JUMP,	  /* to .target */
	PSAMPLE_SWITCH,	  /* within the function; one case is at any .target */
	PSAMPLE_INDIRECT, /* to .via: a return, a tail call or a switch */
	PSAMPLE_LEAVE,	  /* to .via, and by convention not a switch */
	PSAMPLE_TRAP
};

/* Below these are ARM's conditions, in which bit 0 gives the opposite. */
enum {
	PSAMPLE_ALWAYS = 14,
	PSAMPLE_SOMETIMES
};

enum psample_delay {
	PSAMPLE_UNDELAYED,
	PSAMPLE_DELAYED,
	PSAMPLE_DELAYED_IF_TAKEN
};

/* The sum happens first, then the move, the clobbers and the flow. */
struct psample_step {
	uint8_t size, condition;
	uint8_t it; /* Thumb's IT: the conditions of what follows */

	/* Words move between .regs and the memory from .base + .offset up. */
	uint8_t stores, base, count;

	/* .to = .from + .addend + .other, or minus .other. */
	uint8_t to, from, other, subtracts;

	uint8_t flow, delay, via;
	uint8_t regs[16];
	uint32_t offset, addend, target;
	uint32_t clobbers; /* a bit for each register changed in another way */
};

/*
 * An executable segment. Its window is a block of the file cache, so it must be
 * opened anew after anything else has read a file.
 */
struct psample_segment {
	const struct psample_arch *arch;
	struct psample_elf *elf;
	size_t offset;
	uint32_t start, size, window, window_size;
	const uint8_t *bytes;
	int big_endian;
};

/* Returns whether @address lies in an executable segment. */
int psample_segment_open(struct psample_segment *code, struct psample_elf *elf,
			 psample_word address);

/* The 16 bits at @at, whose bit 0 is ignored; 0 outside the segment. */
uint32_t psample_segment_half(struct psample_segment *code, uint32_t at);

/* The 32 bits at @at, whose bit 0 is ignored; 0 outside the segment. */
uint32_t psample_segment_word(struct psample_segment *code, uint32_t at);

/* Decodes the instruction at @pc; outside the segment, that is a trap. */
void psample_step_at(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step);

/* The nearest distance from @back to @range before @pc that passes; or more. */
uint32_t psample_sift(struct psample_segment *code,
		      const struct psample_sieve *sieve, uint32_t pc,
		      uint32_t back, uint32_t range);

static inline int psample_splits(struct psample_segment *code, uint32_t pc)
{
	const struct psample_arch *arch = psample_fold(code->arch);

	return pc & 1 && arch->decoding.splits &&
	       arch->decoding.splits(code, pc);
}

/* How closely the instructions around @pc may follow each other. */
static inline uint32_t psample_stride(const struct psample_segment *code,
				      uint32_t pc)
{
	return pc & 1 ? 2 : psample_fold(code->arch)->decoding.alignment;
}

/* Whether the next instruction runs first, as only on MIPS. */
static inline int psample_is_delayed(const struct psample_step *step)
{
	return PSAMPLE_CARRIES(PSAMPLE_MIPS) && step->delay;
}

/* Most literals are offsets or addresses, whose top byte is 0 or 255. */
static inline int psample_may_be_literal(uint32_t word)
{
	return word + (1 << 24) < 1 << 25;
}

/* The rest serves the decoders, which are given a step that does nothing. */

static inline uint32_t psample_bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1u << count) - 1);
}

static inline uint32_t psample_signed_bits(uint32_t word, unsigned low,
					   unsigned count)
{
	return (uint32_t)((int32_t)(word << (32 - low - count)) >>
			  (32 - count));
}

/* The five bits at @low, where register 0 is always zero. */
static inline unsigned psample_register_at(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg ? reg : (unsigned)PSAMPLE_ZERO;
}

void psample_step_add(struct psample_step *step, unsigned to, unsigned from,
		      uint32_t addend);
void psample_step_combine(struct psample_step *step, unsigned to, unsigned from,
			  unsigned other, unsigned subtracts);

/* A load or store of @reg; a literal has the @base PSAMPLE_ZERO. */
void psample_step_move(struct psample_step *step, unsigned stores, unsigned reg,
		       unsigned base, uint32_t offset);

/* Makes that move add its offset to its base: before it, or else after. */
void psample_step_write_back(struct psample_step *step, unsigned before);

static inline void psample_step_jump(struct psample_step *step,
				     unsigned condition, uint32_t target)
{
	step->flow = PSAMPLE_JUMP;
	step->condition = (uint8_t)condition;
	step->target = target;
}

static inline uint32_t psample_get_instruction(struct psample_cursor *code)
{
	return (uint32_t)psample_get(code, 4);
}

#endif
