/*
 * One instruction of any set, reduced to what matters for unwinding. Addresses
 * are the low 32 bits of virtual ones, with bit 0 set in Thumb and MIPS16e.
 */
#ifndef PSAMPLE_UNWIND_STEP_H
#define PSAMPLE_UNWIND_STEP_H

#include "abi.h"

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
	PSAMPLE_NO_DELAY,
	PSAMPLE_DELAYED,
	PSAMPLE_DELAYED_IF_TAKEN
};

/* The move happens first, then the sum, the clobbers and the flow. */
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

/* An executable segment, seen through a window. */
struct psample_segment {
	struct psample_cursor cursor;
	uint64_t offset;
	uint32_t start, size, flags, window;
	uint16_t machine;
	uint8_t word, big_endian, bytes[128];
};

/* Returns whether @address lies in an executable segment. */
int psample_segment_open(struct psample_segment *code, struct psample_elf *elf,
			 uint64_t address);

/* Both ignore bit 0 of @at, and give 0 outside the segment. */
uint32_t psample_segment_half(struct psample_segment *code, uint32_t at);
uint32_t psample_segment_word(struct psample_segment *code, uint32_t at);

/* Decodes the instruction at @pc; outside the segment, that is a trap. */
void psample_step_at(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step);

/*
 * Spares long scans most of their decoding: false if the instruction at @pc
 * surely neither takes stack (ARM's @reg 13) nor loads a literal (15).
 */
int psample_may_use(struct psample_segment *code, uint32_t pc, unsigned reg);

/* How closely the instructions around @pc may follow each other. */
static inline uint32_t psample_stride(const struct psample_segment *code,
				      uint32_t pc)
{
	return pc & 1 || PSAMPLE_IS(code->machine, PSAMPLE_RISCV) ? 2 : 4;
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

/* Thumb shares these: the instruction @word, in which the pc reads as @pc. */
void psample_arm_effects(uint32_t word, uint32_t pc, struct psample_step *step);
/* Makes a jump of a step that writes the pc. */
void psample_arm_notice_jump(struct psample_step *step);

void psample_arm_step(struct psample_segment *code, uint32_t pc,
		      struct psample_step *step);
void psample_thumb_step(struct psample_segment *code, uint32_t pc,
			struct psample_step *step);
void psample_mips_step(struct psample_segment *code, uint32_t pc,
		       struct psample_step *step);
void psample_mips16_step(struct psample_segment *code, uint32_t pc,
			 struct psample_step *step);
void psample_aarch64_step(struct psample_segment *code, uint32_t pc,
			  struct psample_step *step);

void psample_riscv_step(struct psample_segment *code, uint32_t pc,
			struct psample_step *step);

/* Whether the code around @at looks like Thumb, or like MIPS16e. */
int psample_looks_like_thumb(struct psample_segment *code, uint32_t at);
int psample_looks_like_mips16(struct psample_segment *code, uint32_t at);

/* Whether @pc seems to be the second half of a Thumb instruction. */
int psample_splits_thumb(struct psample_segment *code, uint32_t pc);

#endif
