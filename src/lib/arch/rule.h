/* What every method yields: how to get from a frame to its caller. */
#ifndef PSAMPLE_ARCH_RULE_H
#define PSAMPLE_ARCH_RULE_H

#include "../base/base.h"
#include "../base/machine.h"

/* The caller's registers that a rule recovers, besides its stack pointer. */
enum psample_role {
	PSAMPLE_RETURN, /* the return address */
	PSAMPLE_FRAME,	/* r11, s8, x29, s0 on RISC-V, rbp or ebp */
	PSAMPLE_FRAME2, /* r7 for Thumb, s1 for MIPS16e, rbx or ebx */
	PSAMPLE_NR_ROLES
};

enum psample_where {
	PSAMPLE_LOST,	     /* nobody knows */
	PSAMPLE_IN_REGISTER, /* in .reg, which is itself if it was left alone */
	PSAMPLE_AT_CFA,	     /* in memory at the CFA plus .offset */
	PSAMPLE_AT_REGISTER  /* in memory at .reg plus .offset */
};

/* Registers go by their DWARF numbers, and mean their values in this frame. */
struct psample_saved {
	int32_t offset;
	uint8_t where, reg;
	uint16_t zero; /* in place of padding, so that memcmp() serves */
};

enum {
	PSAMPLE_RULE_OUTERMOST = 1, /* there is no caller */
	PSAMPLE_RULE_SIGNAL = 2,    /* all registers lie at sp plus .offset */
	PSAMPLE_RULE_INDIRECT = 4,  /* load from there, then add .addend */
	PSAMPLE_RULE_PLAIN = 8	    /* all is in the frame, or left alone */
};

/* The CFA, which is the caller's stack pointer, is .base plus .offset. */
struct psample_rule {
	int32_t offset;
	uint8_t base, flags;
	int16_t addend;
	struct psample_saved saved[PSAMPLE_NR_ROLES];
};

#endif
