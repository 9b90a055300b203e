/* ARM's exception tables, .ARM.exidx and .ARM.extab. */
#ifndef PSAMPLE_UNWIND_EXIDX_H
#define PSAMPLE_UNWIND_EXIDX_H

#include "abi.h"

/*
 * The rule for the body of the function around @address, which is wrong in its
 * prologue and epilogues. Returns whether there is one.
 */
int psample_exidx_rule(const struct psample_abi *abi, struct psample_elf *elf,
		       uint32_t address, struct psample_rule *rule);

#endif
