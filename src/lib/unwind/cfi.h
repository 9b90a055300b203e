/* DWARF's call frame instructions. */
#ifndef PSAMPLE_UNWIND_CFI_H
#define PSAMPLE_UNWIND_CFI_H

#include "fde.h"

/* Runs @fde up to @address. Returns whether a rule can express the result. */
int psample_cfi_rule(const struct psample_abi *abi, struct psample_fde *fde,
		     psample_word address, struct psample_rule *rule);

#endif
