/* Signal frames, known by the code that a handler returns to. */
#ifndef PSAMPLE_UNWIND_SIGFRAME_H
#define PSAMPLE_UNWIND_SIGFRAME_H

#include "abi.h"

/* ARM's two frames; the first word of the plain one is the mark. */
enum {
	PSAMPLE_ARM_PLAIN_CONTEXT = 32,
	PSAMPLE_ARM_RT_CONTEXT = 160,
	PSAMPLE_ARM_PLAIN_MARK = 0x5ac3c35a
};

/*
 * Whether a signal trampoline starts at @address, or unless @returned is under
 * way there. If so, *@context is how far above sp the saved registers lie.
 */
PSAMPLE_INTERNAL int psample_is_trampoline(struct psample_elf *elf,
					   psample_word address, int returned,
					   int32_t *context);

/* Where @reg lies among the saved registers. */
PSAMPLE_INTERNAL unsigned psample_context_offset(const struct psample_abi *abi,
						 unsigned word, int big_endian,
						 unsigned reg);

#endif
