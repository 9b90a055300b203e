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
	/* Unless NULL, called now and then while a long table is read. */
	void (*pause)(void *context);
};

/*
 * The kernel itself, or one of its modules. A module's size includes data that
 * may lie elsewhere, so where parts overlap, the one that starts last is meant.
 */
struct psample_kernel_part {
	const char *name;    /* NULL for the kernel itself */
	uint64_t base, size; /* the kernel's: _stext, and 0 */
};

/* Each returns 0 or a negative errno. */

/* ELF virtual addresses, from .symtab, .dynsym and the PLT. */
int psample_symbols_find(struct psample_elf *elf,
			 const struct psample_lookup *lookup);

/* Run-time addresses, from /proc/kallsyms. */
int psample_kallsyms_find(const struct psample_lookup *lookup);

/*
 * Run-time addresses, from /tmp/perf-@pid.map. Returns -EPERM unless that is a
 * plain file of at most 256 MiB, which root or @uid owns.
 */
int psample_jit_find(uint32_t pid, uint32_t uid,
		     const struct psample_lookup *lookup);

/*
 * Lists the kernel and then its modules, cheaply. Returns -EPERM if addresses
 * are hidden; without kallsyms it lists a base of 0, and returns -ENOENT.
 */
int psample_kernel_parts(void (*found)(void *context,
				       const struct psample_kernel_part *part),
			 void *context);

/* The build ID of the module @name, or else the kernel's; returns its size. */
uint8_t psample_kernel_build_id(const char *name,
				uint8_t id[PSAMPLE_MAX_BUILD_ID]);

#endif
