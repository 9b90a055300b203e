/* What the readers of symbols share. */
#ifndef PSAMPLE_CODE_LOOKUP_H
#define PSAMPLE_CODE_LOOKUP_H

#include "symbols.h"

enum {
	PSAMPLE_SYMBOLS_PER_STEP = 64 * PSAMPLE_PACE,
	PSAMPLE_NAMES_PER_STEP = 32 * PSAMPLE_PACE,
	PSAMPLE_MAX_NAME = 2048, /* with its NUL; longer names are cut */
	/*
	 * Real functions hardly overlap. Past this many for each address, the
	 * rest of a table is ignored, or it could take quadratic time.
	 */
	PSAMPLE_MAX_OVERLAP = 4096
};

enum psample_binding {
	PSAMPLE_LOCAL,
	PSAMPLE_GLOBAL,
	PSAMPLE_WEAK
};

/* The index of the first address from @address up; the count if none. */
uint32_t psample_lookup_index(const struct psample_lookup *lookup,
			      uint64_t address);

/*
 * Of several names for one function, the highest rank is the one that people
 * know. Mapping symbols and the assembler's own labels are no names: 0.
 */
uint32_t psample_name_rank(const char *name, enum psample_binding binding);

#endif
