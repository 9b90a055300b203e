/* 32-bit ARM, with its two instruction sets. */
#ifndef PSAMPLE_ARCH_ARM_H
#define PSAMPLE_ARCH_ARM_H

#include "../step.h"

enum {
	PSAMPLE_ARM_IP = 12,
	PSAMPLE_ARM_SP,
	PSAMPLE_ARM_LR,
	PSAMPLE_ARM_PC,
	PSAMPLE_THUMB_WIDE = 0xe800 /* and above: the first of two halves */
};

/* Thumb shares this: the instruction @word, in which the pc reads as @pc. */
void psample_arm_effects(uint32_t word, uint32_t pc, struct psample_step *step);

/* Makes a jump of a step that writes the pc. */
void psample_arm_notice_jump(struct psample_step *step);

void psample_a32_step(struct psample_segment *code, uint32_t pc,
		      struct psample_step *step);
void psample_thumb_step(struct psample_segment *code, uint32_t pc,
			struct psample_step *step);
int psample_looks_like_thumb(struct psample_segment *code, uint32_t at);
int psample_splits_thumb(struct psample_segment *code, uint32_t pc);

/*
 * The rule that .ARM.exidx gives for the body of the function around @address.
 * It is wrong in the prologue and epilogues.
 */
int psample_exidx_rule(struct psample_elf *elf, uint32_t address,
		       struct psample_rule *rule);

#endif
