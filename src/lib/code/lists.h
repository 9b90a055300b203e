/* Names that are listed in text files: the kernel's, and those of JIT code. */
#ifndef PSAMPLE_CODE_LISTS_H
#define PSAMPLE_CODE_LISTS_H

#include "module.h"
#include "symbols.h"

/*
 * The kernel itself, or one of its modules. A module's size includes data that
 * may lie elsewhere, so where parts overlap, the one that starts last is meant.
 */
struct psample_kernel_part {
	const char *name;    /* NULL for the kernel itself */
	uint64_t base, size; /* the kernel's: _stext, and 0 */
};

/* MIPS's vDSO has no symbols for its signal trampolines. */
void psample_name_trampolines(struct psample_elf *elf,
			      const struct psample_lookup *lookup);

/* These two go in steps, as psample_symbols_step() does. */

/* Run-time addresses, from /proc/kallsyms. */
int psample_kallsyms_step(const struct psample_lookup *lookup, void **state);

/*
 * Run-time addresses, from /tmp/perf-@pid.map. Returns -EPERM unless that is a
 * plain file of at most 256 MiB, which root or @uid owns.
 */
int psample_jit_step(uint32_t pid, uint32_t uid,
		     const struct psample_lookup *lookup, void **state);

/* All of its steps. */
int psample_jit_find(uint32_t pid, uint32_t uid,
		     const struct psample_lookup *lookup);

/*
 * Lists the kernel and then its modules, cheaply. Returns -EPERM if addresses
 * are hidden; without kallsyms it lists a base of 0, and returns -ENOENT.
 */
int psample_kernel_parts(void (*found)(void *context,
				       const struct psample_kernel_part *part),
			 void *context);

/* Gives the kernel, or one of its modules, its build ID. */
void psample_read_kernel_build_id(struct psample_module *module);

#endif
