#include "x86.h"

enum {
	PSAMPLE_DT_PLTGOT = 3
};

/* The length of the x86 instruction "call *operand" at @code, or 0. */
static unsigned psample_x86_indirect_call(const uint8_t *code)
{
	unsigned mode = code[1] >> 6, base = code[1] & 7, length = 2;

	if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
		return 0;
	if (mode == 3)
		return length;
	if (base == 4) {
		base = code[2] & 7;
		length++;
	}
	return length + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static unsigned psample_x86_flow_before(struct psample_elf *elf,
					uint64_t address, uint32_t *callee)
{
	struct psample_cursor cur = psample_elf_at(elf, address - 1);
	unsigned size = (unsigned)PSAMPLE_MIN(cur.at + 1, 7u), i;
	uint8_t bytes[8] = { 0 };

	cur.at -= size - 1;
	psample_get_bytes(&cur, bytes + 7 - size, size);
	if (bytes[2] == 0xe8) {
		cur.at -= 4;
		*callee = (uint32_t)(address + psample_get(&cur, 4));
		return PSAMPLE_CALL;
	}
	for (i = 2; i <= 7; i++)
		if (psample_x86_indirect_call(bytes + 7 - i) == i)
			return PSAMPLE_CALL;
	return bytes[6] == 0x90 ? PSAMPLE_PADDING : PSAMPLE_NEXT;
}

static uint64_t psample_x86_plt_slot(struct psample_elf *elf,
				     struct psample_cursor *code, uint64_t pc)
{
	uint64_t slot, opcode, mode;
	size_t start = code->at;
	int wide = (psample_get_instruction(code) | 0x01000000) == 0xfb1e0ff3;

	if (!wide) /* no endbr */
		code->at = start;
	opcode = psample_get(code, 1);
	if (opcode == 0x41 && psample_get(code, 1) == 0xbb) { /* mov $n,%r11d */
		psample_skip(code, 4);
		opcode = psample_get(code, 1);
	}
	if (opcode == 0xf2) /* bnd */
		opcode = psample_get(code, 1);
	mode = psample_get(code, 1);
	slot = (uint64_t)psample_get_signed(code, 4);
	if (opcode != 0xff || (mode != 0x25 && mode != 0xa3) || pc % 8)
		return 0;
	if (mode == 0xa3) /* jmp *n(%ebx) */
		slot += psample_elf_dynamic(elf, PSAMPLE_DT_PLTGOT);
	else if (elf->machine == PSAMPLE_X86_64) /* jmp *n(%rip) */
		slot += pc + code->at - start;
	opcode = psample_get(code, 1);
	code->at =
		start + (wide || (opcode != 0x66 && opcode != 0x90) ? 16 : 8);
	return slot;
}

static unsigned psample_x86_offset_of(unsigned reg, unsigned word,
				      int big_endian)
{
	static const uint8_t narrow[] = { 11, 10, 9, 8, 7, 6, 5, 4, 14 };
	static const uint8_t wide[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
					1,  2,	3,  4,	5, 6, 7,  16 };

	(void)big_endian;
	return (word == 8 ? wide : narrow)[reg] * word;
}

const struct psample_arch *psample_arch_i386(void)
{
	static const uint8_t perf_numbers[] = { 0, 2, 3, 1, 7, 6, 4, 5, 8 };
	static const struct psample_trampoline trampolines[] = {
		{ 0, 7, "\xb8\x77\0\0\0\xcd\x80" },	/* after the pop */
		{ 4, 8, "\x58\xb8\x77\0\0\0\xcd\x80" }, /* sigreturn */
		{ 160, 7, "\xb8\xad\0\0\0\xcd\x80" },	/* rt_sigreturn */
		{ PSAMPLE_PC_THUNK, 4, "\x8b\x1c\x24\xc3" },
		{ PSAMPLE_THREAD_EXIT, 5, "\x31\xc0\x40\xcd\x80" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_X86,
		.traits = PSAMPLE_CALL_PUSHES | PSAMPLE_RECORD_AT_FP,
		.word = 4,
		.sp = 4,
		.pc = 8,
		.roles = { 8, 5, 3 },
		.call = { 0, -ENOSYS, -ENOSYS }, /* as in every call */
		.scratch = 0,
		.sampled = 0x1ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_x86_offset_of, NULL },
		.decoding = { 1, NULL, NULL, NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL,
			     PSAMPLE_IF(UNWIND, psample_x86_flow_before) }
	};

	return &arch;
}

const struct psample_arch *psample_arch_x86_64(void)
{
	static const uint8_t perf_numbers[] = { 0,  3,	2,  1,	4,  5,
						6,  7,	16, 17, 18, 19,
						20, 21, 22, 23, 8 };
	static const struct psample_trampoline trampolines[] = {
		{ 40, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05" }, /* rt_sigreturn */
		{ 40, 7, "\xb8\x0f\0\0\0\x0f\x05" },
		{ PSAMPLE_THREAD_EXIT, 4, "\xb0\x3c\x0f\x05" },
		{ PSAMPLE_THREAD_EXIT, 7, "\xb8\x3c\0\0\0\x0f\x05" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_X86_64,
		.traits = PSAMPLE_CALL_PUSHES | PSAMPLE_RECORD_AT_FP,
		.word = 8,
		.sp = PSAMPLE_X86_DWARF_SP,
		.pc = 16,
		.roles = { 16, PSAMPLE_X86_DWARF_BP, 3 },
		.call = { 0, -ENOSYS, -ENOSYS }, /* as in every call */
		.scratch = 0,
		.sampled = 0xff01ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_x86_offset_of, NULL },
		.decoding = { 1, PSAMPLE_IF(DECODE, psample_x86_step), NULL,
			      NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL,
			     PSAMPLE_IF(UNWIND, psample_x86_flow_before) }
	};

	return &arch;
}
