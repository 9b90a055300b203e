/* 32-bit MIPS, with its two instruction sets. */
#ifndef PSAMPLE_ARCH_MIPS_H
#define PSAMPLE_ARCH_MIPS_H

#include "../step.h"

enum {
	PSAMPLE_MIPS_T9 = 25,
	PSAMPLE_MIPS_SP = 29,
	PSAMPLE_MIPS_RA = 31
};

void psample_mips32_step(struct psample_segment *code, uint32_t pc,
			 struct psample_step *step);
void psample_mips16_step(struct psample_segment *code, uint32_t pc,
			 struct psample_step *step);

#endif
