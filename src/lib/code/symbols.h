/*
 * Names for addresses. Symbol tables can be larger than the memory budget, so
 * each is streamed once past a sorted batch of addresses.
 */
#ifndef PSAMPLE_CODE_SYMBOLS_H
#define PSAMPLE_CODE_SYMBOLS_H

#include "elf.h"

struct psample_lookup {
	const uint64_t *addresses; /* ascending */
	uint32_t count;
	struct psample_memory *memory; /* for scratch, freed before returning */
	/*
	 * Says that addresses[@index] lies in that function. The last call for
	 * an address holds; one that no symbol covers gets none.
	 */
	void (*found)(void *context, uint32_t index, uint64_t start,
		      uint64_t size, const char *name);
	void *context;
};

/*
 * Names ELF virtual addresses, from .symtab, .dynsym and the PLT. It does a
 * bounded step, and keeps its place in *@state, which is NULL at first. Call it
 * until it returns 0 or a negative errno.
 */
int psample_symbols_step(struct psample_elf *elf,
			 const struct psample_lookup *lookup, void **state);

/* All the steps for an ELF file. */
int psample_symbols_find(struct psample_elf *elf,
			 const struct psample_lookup *lookup);

#endif
