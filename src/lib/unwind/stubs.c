/*
 * Tables describe few of these stubs, and none on ARM or in musl, so all are
 * known by their instructions: load a system call's number, and make the call.
 */
#include "stubs.h"

enum {
	/* In place of a signal frame's context. */
	PSAMPLE_THUNK = 0xfffe, /* i386's way to learn the pc */
	PSAMPLE_EXITS,
	PSAMPLE_STUB_REACH = 16 /* bytes to either side of an address */
};

/* A list ends with a .size of 0. Instructions are little-endian here. */
struct psample_known_stub {
	uint16_t context;
	uint8_t size;
	char code[11];
};

static const struct psample_known_stub *psample_known_stubs(unsigned machine)
{
	static const struct psample_known_stub x86[] = {
		{ 0, 7, "\xb8\x77\0\0\0\xcd\x80" },	/* after the pop */
		{ 4, 8, "\x58\xb8\x77\0\0\0\xcd\x80" }, /* sigreturn */
		{ 160, 7, "\xb8\xad\0\0\0\xcd\x80" },	/* rt_sigreturn */
		{ PSAMPLE_THUNK, 4, "\x8b\x1c\x24\xc3" },
		{ PSAMPLE_EXITS, 5, "\x31\xc0\x40\xcd\x80" },
		{ 0, 0, "" }
	};
	static const struct psample_known_stub x86_64[] = {
		{ 40, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05" },
		{ 40, 7, "\xb8\x0f\0\0\0\x0f\x05" },
		{ PSAMPLE_EXITS, 4, "\xb0\x3c\x0f\x05" },
		{ 0, 0, "" }
	};
	/* Each as ARM, Thumb and Thumb-2 code. */
	static const struct psample_known_stub arm[] = {
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 8, "\x77\x70\xa0\xe3\0\0\0\xef" },
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 4, "\x77\x27\0\xdf" },
		{ PSAMPLE_ARM_PLAIN_CONTEXT, 6, "\x4f\xf0\x77\x07\0\xdf" },
		{ PSAMPLE_ARM_RT_CONTEXT, 8, "\xad\x70\xa0\xe3\0\0\0\xef" },
		{ PSAMPLE_ARM_RT_CONTEXT, 4, "\xad\x27\0\xdf" },
		{ PSAMPLE_ARM_RT_CONTEXT, 6, "\x4f\xf0\xad\x07\0\xdf" },
		{ PSAMPLE_EXITS, 8, "\x01\x70\xa0\xe3\0\0\0\xef" },
		{ PSAMPLE_EXITS, 4, "\x01\x27\0\xdf" },
		{ PSAMPLE_EXITS, 6, "\x4f\xf0\x01\x07\0\xdf" },
		{ 0, 0, "" }
	};
	static const struct psample_known_stub aarch64[] = {
		{ 312, 8, "\x68\x11\x80\xd2\x01\0\0\xd4" },
		{ PSAMPLE_EXITS, 8, "\xa8\x0b\x80\xd2\x01\0\0\xd4" },
		{ 0, 0, "" }
	};
	static const struct psample_known_stub mips32[] = {
		{ 32, 8, "\x17\x10\x02\x24\x0c\0\0\0" },  /* sigreturn */
		{ 184, 8, "\x61\x10\x02\x24\x0c\0\0\0" }, /* rt_sigreturn */
		{ PSAMPLE_EXITS, 8, "\xa1\x0f\x02\x24\x0c\0\0\0" },
		{ 0, 0, "" }
	};
	static const struct psample_known_stub riscv[] = {
		{ 304, 8, "\x93\x08\xb0\x08\x73\0\0\0" },
		{ PSAMPLE_EXITS, 8, "\x93\x08\xd0\x05\x73\0\0\0" },
		{ 0, 0, "" }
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

static int psample_stub_matches(const struct psample_elf *elf,
				const struct psample_known_stub *stub,
				const char *code)
{
	unsigned swap = 0, i = 0;

	if (PSAMPLE_IS(elf->machine, PSAMPLE_MIPS) && elf->big_endian)
		swap = 3;
	while (i < stub->size && code[i] == stub->code[i ^ swap])
		i++;
	return i == stub->size;
}

int psample_stub_rule(struct psample_elf *elf, psample_word address,
		      int returned, struct psample_rule *rule)
{
	const struct psample_known_stub *stub =
		psample_known_stubs(elf->machine);
	char code[2 * PSAMPLE_STUB_REACH] = { 0 };
	char *here = code + PSAMPLE_STUB_REACH;
	struct psample_cursor cur = psample_elf_at(elf, address);
	size_t before =
		(size_t)PSAMPLE_MIN(cur.at, (unsigned)PSAMPLE_STUB_REACH);
	size_t after = (size_t)PSAMPLE_MIN(cur.end - cur.at,
					   (unsigned)PSAMPLE_STUB_REACH);

	cur.at -= before;
	psample_get_bytes(&cur, here - before, before + after);
	for (; stub && stub->size; stub++) {
		int exits = stub->context == PSAMPLE_EXITS;
		/* During the system call, the pc is already past it. */
		const char *at = here - (returned ? 0 : stub->size);
		/* A thread's result may be moved into place first. */
		const char *last = exits ? here + 8 : here;

		while (at <= last && !psample_stub_matches(elf, stub, at))
			at++;
		if (at > last || (exits && !returned))
			continue;
		rule->flags = exits ? PSAMPLE_RULE_OUTERMOST :
				      PSAMPLE_RULE_SIGNAL;
		rule->offset = stub->context;
		if (PSAMPLE_IS(elf->machine, PSAMPLE_X86) &&
		    stub->context == PSAMPLE_THUNK)
			psample_leaf_rule(psample_abi_of(PSAMPLE_X86), rule);
		return 1;
	}
	return 0;
}

unsigned psample_context_offset(const struct psample_abi *abi, unsigned word,
				int big_endian, unsigned reg)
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
