/* Reading x86-64 instructions, for the code without tables: musl, above all. */
#ifndef PSAMPLE_ARCH_X86_H
#define PSAMPLE_ARCH_X86_H

#include "../step.h"

enum {
	PSAMPLE_X86_DWARF_BP = 6,
	PSAMPLE_X86_DWARF_SP
};

void psample_x86_step(struct psample_segment *code, uint32_t pc,
		      struct psample_step *step);

#endif
