/*
 * Tables describe few trampolines, and none on ARM or MIPS, so all are known by
 * their instructions: load the number of sigreturn, and call the kernel.
 */
#include "sigframe.h"

/* A list ends with a .size of 0. Instructions are little-endian here. */
struct psample_trampoline {
	uint16_t context;
	uint8_t size;
	char code[11];
};

static const struct psample_trampoline *psample_trampolines(unsigned machine)
{
	static const struct psample_trampoline x86[] = {
		{ 0, 7, "\xb8\x77\0\0\0\xcd\x80" },	/* after the pop */
		{ 4, 8, "\x58\xb8\x77\0\0\0\xcd\x80" }, /* sigreturn */
		{ 160, 7, "\xb8\xad\0\0\0\xcd\x80" },	/* rt_sigreturn */
		{ 0, 0, "" }
	};
	static const struct psample_trampoline x86_64[] = {
		{ 40, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05" },
		{ 40, 7, "\xb8\x0f\0\0\0\x0f\x05" },
		{ 0, 0, "" }
	};
	/* Each as ARM, Thumb and Thumb-2 code. */
	static const struct psample_trampoline arm[] = {
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 8, "\x77\x70\xa0\xe3\0\0\0\xef" },
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 4, "\x77\x27\0\xdf" },
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 6, "\x4f\xf0\x77\x07\0\xdf" },
		{ PSAMPLE_ARM_RT_CONTEXT, 8, "\xad\x70\xa0\xe3\0\0\0\xef" },
		{ PSAMPLE_ARM_RT_CONTEXT, 4, "\xad\x27\0\xdf" },
		{ PSAMPLE_ARM_RT_CONTEXT, 6, "\x4f\xf0\xad\x07\0\xdf" },
		{ 0, 0, "" }
	};
	static const struct psample_trampoline aarch64[] = {
		{ 312, 8, "\x68\x11\x80\xd2\x01\0\0\xd4" }, { 0, 0, "" }
	};
	static const struct psample_trampoline mips32[] = {
		{ 32, 8, "\x17\x10\x02\x24\x0c\0\0\0" },  /* sigreturn */
		{ 184, 8, "\x61\x10\x02\x24\x0c\0\0\0" }, /* rt_sigreturn */
		{ 0, 0, "" }
	};
	static const struct psample_trampoline riscv[] = {
		{ 304, 8, "\x93\x08\xb0\x08\x73\0\0\0" }, { 0, 0, "" }
	};

	if (PSAMPLE_IS(machine, PSAMPLE_X86))
		return x86;
	if (PSAMPLE_IS(machine, PSAMPLE_X86_64))
		return x86_64;
	if (PSAMPLE_IS(machine, PSAMPLE_ARM))
		return arm;
	if (PSAMPLE_IS(machine, PSAMPLE_AARCH64))
		return aarch64;
	if (PSAMPLE_IS(machine, PSAMPLE_MIPS))
		return mips32;
	return PSAMPLE_IS(machine, PSAMPLE_RISCV) ? riscv : NULL;
}

PSAMPLE_INTERNAL int psample_is_trampoline(struct psample_elf *elf,
					   psample_word address, int returned,
					   int32_t *context)
{
	const struct psample_trampoline *known =
		psample_trampolines(elf->machine);
	unsigned swap =
		PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) && elf->big_endian ? 3 :
									    0;
	char code[24] = { 0 };
	const char *here = code + sizeof(code) / 2;
	struct psample_cursor cur =
		psample_elf_at(elf, address - sizeof(code) / 2);
	unsigned back, i;

	psample_get_bytes(&cur, code,
			  (size_t)PSAMPLE_MIN(sizeof(code), cur.end - cur.at));
	for (; known && known->size; known++) {
		/* During the system call, the pc is already past it. */
		for (back = 0; back <= (returned ? 0u : known->size); back++) {
			for (i = 0; i < known->size; i++)
				if ((here - back)[i] != known->code[i ^ swap])
					break;
			if (i == known->size) {
				*context = known->context;
				return 1;
			}
		}
	}
	return 0;
}

PSAMPLE_INTERNAL unsigned psample_context_offset(const struct psample_abi *abi,
						 unsigned word, int big_endian,
						 unsigned reg)
{
	static const uint8_t x86[] = { 11, 10, 9, 8, 7, 6, 5, 4, 14 };
	static const uint8_t x86_64[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
					  1,  2,  3,  4,  5, 6, 7,  16 };

	if (PSAMPLE_IS(abi->machine, PSAMPLE_X86))
		return x86[reg] * word;
	if (PSAMPLE_IS(abi->machine, PSAMPLE_X86_64))
		return x86_64[reg] * word;
	/* The pc and then every register, each in 64 bits. */
	if (PSAMPLE_IS(abi->machine, PSAMPLE_MIPS))
		return (reg ? reg + 1 : 0) * 8 + (big_endian ? 8 - word : 0);
	return reg * word;
}
