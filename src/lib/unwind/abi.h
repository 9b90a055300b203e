/* What the walk needs to know of each architecture and its kernel. */
#ifndef PSAMPLE_UNWIND_ABI_H
#define PSAMPLE_UNWIND_ABI_H

#include "../code/elf.h"
#include "rule.h"

/* Wide enough for an address on every machine that this build carries. */
#ifdef PSAMPLE_ALL_ARCHITECTURES
typedef uint64_t psample_word;
#else
typedef uintptr_t psample_word;
#endif

/* Constantly false for a machine that this build does not carry. */
#define PSAMPLE_IS(machine, which)                                             \
	(PSAMPLE_CARRIES(which) && (machine) == (which))

/* Registers go by their DWARF numbers. */
struct psample_abi {
	uint16_t machine;
	uint8_t sp, pc;
	uint8_t roles[PSAMPLE_NR_ROLES]; /* as they are on entry to a function
					  */
	uint8_t mode_bit;		 /* 1 if it marks Thumb or MIPS16e */
};

/* NULL if this build does not carry @machine. */
const struct psample_abi *psample_abi_of(unsigned machine);

static inline int psample_is_x86(unsigned machine)
{
	return PSAMPLE_IS(machine, PSAMPLE_X86_64) ||
	       PSAMPLE_IS(machine, PSAMPLE_X86);
}

/* The number that perf events give to @reg, which is at most .pc or 31. */
unsigned psample_perf_number(const struct psample_abi *abi, unsigned reg);

/* The rule of a function that has touched nothing yet. */
void psample_leaf_rule(const struct psample_abi *abi,
		       struct psample_rule *rule);

/* The rule of a function with a frame record. Returns whether there is one. */
int psample_record_rule(const struct psample_abi *abi, unsigned word,
			struct psample_rule *rule);

#endif
