#include "arm.h"

/* The two signal frames; the first word of the plain one is the mark. */
enum {
	PSAMPLE_ARM_PLAIN_CONTEXT = 32,
	PSAMPLE_ARM_RT_CONTEXT = 160,
	PSAMPLE_ARM_PLAIN_MARK = 0x5ac3c35a
};

/* sigreturn, rt_sigreturn and exit, each in ARM, Thumb and Thumb-2 code. */
static const struct psample_trampoline psample_arm_trampolines[] = {
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 8, "\x77\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 4, "\x77\x27\0\xdf" },
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 6, "\x4f\xf0\x77\x07\0\xdf" },
	{ PSAMPLE_ARM_RT_CONTEXT, 8, "\xad\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_ARM_RT_CONTEXT, 4, "\xad\x27\0\xdf" },
	{ PSAMPLE_ARM_RT_CONTEXT, 6, "\x4f\xf0\xad\x07\0\xdf" },
	{ PSAMPLE_THREAD_EXIT, 8, "\x01\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_THREAD_EXIT, 4, "\x01\x27\0\xdf" },
	{ PSAMPLE_THREAD_EXIT, 6, "\x4f\xf0\x01\x07\0\xdf" },
	{ 0, 0, "" }
};

/* The kernel's two pages of helpers are not ELF files. */
static int psample_arm_page_rule(const char *path, psample_word top,
				 struct psample_rule *rule)
{
	psample_leaf_rule(psample_arch_arm(), rule);
	if (strcmp(path, "[sigpage]"))
		return !strcmp(path, "[vectors]");
	rule->flags = PSAMPLE_RULE_SIGNAL;
	rule->offset = top == PSAMPLE_ARM_PLAIN_MARK ?
			       PSAMPLE_ARM_PLAIN_CONTEXT :
			       PSAMPLE_ARM_RT_CONTEXT;
	return 1;
}

static void psample_arm_step(struct psample_segment *code, uint32_t pc,
			     struct psample_step *step)
{
	if (pc & 1)
		psample_thumb_step(code, pc, step);
	else
		psample_a32_step(code, pc, step);
}

/* What counts from sp, and what loads from the pc. */
static const struct psample_sieve psample_arm_sieves[] = {
	{ 1, 0x000f, 0x000d, 0, 1 },
	{ 0, 0xfa00, 0xb000, 0xe00f, 0xe00d },
	{ 1, 0x000f, 0x000f, 0, 1 },
	{ 0, 0xf800, 0x4800, 0xe81f, 0xe81f }
};

static uint64_t psample_arm_plt_slot(struct psample_elf *elf,
				     struct psample_cursor *code, uint64_t pc)
{
	uint32_t word = psample_get_instruction(code), slot = (uint32_t)pc + 8;
	unsigned i;

	(void)elf;
	if ((word & 0xffff) == 0x4778) { /* bx pc, for callers in Thumb */
		word = psample_get_instruction(code);
		slot += 4;
	}
	if (word == 0xe59fc004) { /* ldr ip, 1f; add ip, ip, pc; ldr pc, [ip] */
		if (psample_get(code, 8) != UINT64_C(0xe59cf000e08cc00f))
			return 0;
		return slot + 4 + psample_get_instruction(code);
	}
	/* add ip, pc, #n; up to two of add ip, ip, #n; ldr pc, [ip, #n]! */
	for (i = 0; i < 3 && word >> 12 == (i ? 0xe28cc : 0xe28fc); i++) {
		uint32_t byte = word & 255, turn = word >> 7 & 30;

		slot += byte >> turn | byte << (-turn & 31);
		word = psample_get_instruction(code);
	}
	return i && word >> 12 == 0xe5bcf ? slot + (word & 0xfff) : 0;
}

const struct psample_arch *psample_arch_arm(void)
{
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_ARM,
		.traits = PSAMPLE_HAS_MODE_BIT | PSAMPLE_RECORD_AT_FP |
			  PSAMPLE_LINK_ON_TOP | PSAMPLE_FRAMES_SAVE_SP |
			  PSAMPLE_CODE_LIKE_DATA,
		.word = 4,
		.sp = PSAMPLE_ARM_SP,
		.pc = PSAMPLE_ARM_PC,
		.roles = { PSAMPLE_ARM_LR, 11, 7 },
		.call = { 7, 11, 248 },
		.scratch = 0x100f,
		.sampled = 0xffff,
		.perf_numbers = NULL,
		.signals = { psample_arm_trampolines, NULL,
			     PSAMPLE_IF(UNWIND, psample_arm_page_rule) },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_arm_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_thumb),
			      PSAMPLE_IF(DECODE, psample_splits_thumb),
			      psample_arm_sieves, psample_arm_sieves + 2 },
		.methods = { psample_arm_plt_slot,
			     PSAMPLE_IF(EXIDX, psample_exidx_rule), NULL }
	};

	return &arch;
}
