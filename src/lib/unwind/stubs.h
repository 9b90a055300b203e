/* The stubs that signal handlers and threads return to, and signal frames. */
#ifndef PSAMPLE_UNWIND_STUBS_H
#define PSAMPLE_UNWIND_STUBS_H

#include "abi.h"

/* ARM's two frames; the first word of the plain one is the mark. */
enum {
	PSAMPLE_ARM_PLAIN_CONTEXT = 32,
	PSAMPLE_ARM_RT_CONTEXT = 160,
	PSAMPLE_ARM_PLAIN_MARK = 0x5ac3c35a
};

/*
 * Whether @address is in such a stub. If so, @rule is a signal frame's, or that
 * of a thread's outermost frame.
 */
int psample_stub_rule(struct psample_elf *elf, psample_word address,
		      int returned, struct psample_rule *rule);

/* Where @reg lies among the saved registers. */
unsigned psample_context_offset(const struct psample_abi *abi, unsigned word,
				int big_endian, unsigned reg);

#endif
