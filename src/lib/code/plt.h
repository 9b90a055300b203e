/* The stubs through which code calls other modules, and ifuncs. */
#ifndef PSAMPLE_CODE_PLT_H
#define PSAMPLE_CODE_PLT_H

#include "elf.h"

struct psample_stub {
	uint64_t start, size;
	uint32_t symbol;   /* its target's index in .dynsym; if that is 0, */
	uint64_t resolver; /* the address of the ifunc that picks a target */
	/* Of tables that may still be read, lest time grow quadratically. */
	int64_t bytes_left;
};

/* The addresses that hold every stub; all of them without section headers. */
struct psample_span psample_plt_span(struct psample_elf *elf);

/* Returns whether @address lies in a stub. Set .bytes_left before the first. */
int psample_plt_find(struct psample_elf *elf, uint64_t address,
		     struct psample_stub *stub);

#endif
