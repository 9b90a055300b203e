/* Bare instructions as a module, for the decoders' tests and their fuzzer. */
#ifndef BARE_CODE_H
#define BARE_CODE_H

#include "lib/unwind/decode.h"

enum instruction_set {
	SET_ARM,
	SET_ARM_BE32,
	SET_MIPSEL,
	SET_MIPS,
	SET_AARCH64,
	SET_RISCV,
	SET_X86_64,
	NR_SETS
};

enum {
	CODE = 0x10000
};

/* The first byte of @data picks the set, and the rest is code at CODE. */
static inline struct psample_elf bare_code(const uint8_t *data, size_t size)
{
	static const uint16_t machines[NR_SETS] = {
		PSAMPLE_ARM,	 PSAMPLE_ARM,	PSAMPLE_MIPS,  PSAMPLE_MIPS,
		PSAMPLE_AARCH64, PSAMPLE_RISCV, PSAMPLE_X86_64
	};
	static struct psample_cache cache;
	unsigned set = data[0] % NR_SETS;
	struct psample_elf elf = {
		.machine = machines[set],
		.word = set < SET_AARCH64 ? 4 : 8,
		.big_endian = set == SET_ARM_BE32 || set == SET_MIPS,
		.flags = 0x04000000, /* on MIPS: it may hold MIPS16e */
		.nr_loads = 1,
		.executable = 1,
		.loads = { { 1, CODE, size - 1 } },
	};

	psample_file_wrap(&elf.file, &cache, data, size);
	return elf;
}

#endif
