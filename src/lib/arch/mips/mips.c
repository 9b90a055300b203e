#include "mips.h"

enum {
	PSAMPLE_EF_MIPS_ARCH_ASE_M16 = 0x04000000
};

static const struct psample_trampoline psample_mips_trampolines[] = {
	{ 32, 8, "\x17\x10\x02\x24\x0c\0\0\0" },  /* sigreturn */
	{ 184, 8, "\x61\x10\x02\x24\x0c\0\0\0" }, /* rt_sigreturn */
	{ PSAMPLE_THREAD_EXIT, 8, "\xa1\x0f\x02\x24\x0c\0\0\0" },
	{ PSAMPLE_PARTIAL_SYSCALL, 4, "\x0c\0\0\0" },
	{ 0, 0, "" }
};

/* What changes sp, and what loads from the pc; either may have a prefix. */
static const struct psample_sieve psample_mips_sieves[] = {
	{ 1, 0xfbff, 0x23bd, 0xffe0, 0x03a0 },
	{ 0, 0xf800, 0x6000, 0xf800, 0xf000 },
	{ 0, 0, 0, 0, 0 },
	{ 0, 0xf800, 0xb000, 0xf800, 0xf000 }
};

/* A signal frame has the pc and then every register, each in 64 bits. */
static unsigned psample_mips_offset_of(unsigned reg, unsigned word,
				       int big_endian)
{
	return (reg ? reg + 1 : 0) * 8 + (big_endian ? 8 - word : 0);
}

static void psample_mips_step(struct psample_segment *code, uint32_t pc,
			      struct psample_step *step)
{
	if (pc & 1)
		psample_mips16_step(code, pc, step);
	else
		psample_mips32_step(code, pc, step);
}

/* Goes by the next call, return or prologue that is typical of either set. */
static int psample_looks_like_mips16(struct psample_segment *code, uint32_t at)
{
	uint32_t end = at + 16384, word, half;

	if (!(code->elf->flags & PSAMPLE_EF_MIPS_ARCH_ASE_M16))
		return 0;
	for (at &= ~3u; at - end > 1u << 31; at += 2) {
		word = psample_segment_word(code, at);
		half = psample_segment_half(code, at);
		if (!(at & 2) && (word == 0x03e00008 || word == 0x03200008 ||
				  word == 0x0320f809 || word >> 16 == 0x27bd))
			return 0;
		if ((half & 0xff7f) == 0xe820 || (half & 0xff40) == 0x6440 ||
		    (half & 0xfff8) == 0x6538)
			return 1;
	}
	return 0;
}

static uint64_t psample_mips_plt_slot(struct psample_elf *elf,
				      struct psample_cursor *code, uint64_t pc)
{
	uint32_t high = psample_get_instruction(code),
		 load = psample_get_instruction(code);
	uint32_t last;

	(void)elf;
	(void)pc;
	psample_skip(code, 4);
	last = psample_get_instruction(code);
	/* MIPS16: lw v0, 1f; lw v1, (v0); four more; 1: the slot */
	if (high == (code->big_endian ? 0xb2039a60 : 0x9a60b203))
		return last;
	/* lui t7, n; lw t9, n(t7); a jump and its delay slot */
	if (high >> 16 != 0x3c0f || load >> 16 != 0x8df9)
		return 0;
	return (high << 16) + psample_signed_bits(load, 0, 16);
}

const struct psample_arch *psample_arch_mips(void)
{
	/* perf events put the pc in place of register 0, and omit k0 and k1. */
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_MIPS,
		.traits = PSAMPLE_HAS_MODE_BIT | PSAMPLE_PC_HAS_MODE |
			  PSAMPLE_CODE_LIKE_DATA,
		.word = 4,
		.sp = PSAMPLE_MIPS_SP,
		.pc = 0,
		.roles = { PSAMPLE_MIPS_RA, 30, 17 },
		.call = { 2, 4011, 4246 },
		.scratch = 0x0300fffe,
		.sampled = 0xf3ffffff,
		.perf_numbers = NULL,
		.signals = { psample_mips_trampolines, psample_mips_offset_of,
			     NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_mips_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_mips16),
			      NULL, psample_mips_sieves,
			      psample_mips_sieves + 2 },
		.methods = { psample_mips_plt_slot, NULL, NULL }
	};

	return &arch;
}
