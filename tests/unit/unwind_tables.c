/* The rules that .eh_frame, .debug_frame and ARM's tables give. */
#include <stdio.h>

#include "check.h"
#include "lib/unwind/fde.h"
#include "lib/arch/arm/arm.h"
#include "scene_writer.h"

#define X86_64_CIE "\x0c\7\x08\x90\1"

static const unsigned dwarf_kinds[] = { HAS_EH_FRAME_HDR, HAS_EH_FRAME,
					HAS_DEBUG_FRAME };

static int describe_saved(char *text, const struct psample_saved *saved)
{
	switch (saved->where) {
	case PSAMPLE_IN_REGISTER:
		return sprintf(text, " r%u", saved->reg);
	case PSAMPLE_AT_CFA:
		return sprintf(text, " [%d]", saved->offset);
	case PSAMPLE_AT_REGISTER:
		return sprintf(text, " [r%u%+d]", saved->reg, saved->offset);
	default:
		return sprintf(text, " ?");
	}
}

/* The CFA, then the return address and the two frame registers. */
static const char *rule_at(unsigned address)
{
	static struct psample_fde_indexes indexes;
	static char text[128];
	struct psample_elf elf = scene_elf(&scene);
	struct psample_rule rule;
	struct psample_fde fde;
	char *end = text;

	keep_seed(&scene, sizeof(scene));
	if (scene.tables & HAS_EXIDX) {
		if (!psample_exidx_rule(&elf, address, &rule))
			return "none";
	} else if (!psample_find_fde(&indexes, &elf, address, &fde) ||
		   !psample_cfi_rule(arch, &fde, address, 0, &rule)) {
		return "none";
	}
	if (rule.flags & PSAMPLE_RULE_OUTERMOST)
		return "outermost";
	if (rule.flags & PSAMPLE_RULE_INDIRECT)
		end += sprintf(end, "[r%u%+d]%+d", rule.base, rule.offset,
			       rule.addend);
	else
		end += sprintf(end, "r%u%+d", rule.base, rule.offset);
	for (unsigned role = 0; role < PSAMPLE_NR_ROLES; role++)
		end += describe_saved(end, &rule.saved[role]);
	return text;
}

static void one_function(const char *instructions, size_t size)
{
	begin_scene(PSAMPLE_X86_64, HAS_EH_FRAME_HDR);
	add_cie(BYTES(X86_64_CIE));
	add_fde(TEXT, 0x200, instructions, size);
}

static void each_table_finds_each_function_and_no_gap(void)
{
	for (unsigned i = 0; i < 2 * PSAMPLE_COUNT(dwarf_kinds); i++) {
		begin_scene(PSAMPLE_MIPS, dwarf_kinds[i / 2]);
		scene.big_endian = i % 2;
		for (unsigned n = 0; n < 7; n++) {
			if (n % 3 == 0)
				add_cie(BYTES("\x0c\x1d\0"));
			add_fde(TEXT + n * 64, 48, (char[]){ 0x0e, (char)n },
				2);
		}
		CHECK_TEXT(rule_at(TEXT - 1), "none");
		for (unsigned n = 0; n < 7; n++) {
			char want[32];

			sprintf(want, "r29+%u r31 r30 r17", n);
			CHECK_TEXT(rule_at(TEXT + n * 64), want);
			CHECK_TEXT(rule_at(TEXT + n * 64 + 47), want);
			CHECK_TEXT(rule_at(TEXT + n * 64 + 48), "none");
		}
	}
}

static void tables_without_an_index_may_be_in_any_order(void)
{
	begin_scene(PSAMPLE_X86_64, HAS_DEBUG_FRAME);
	add_cie(BYTES(X86_64_CIE));
	add_fde(0, 0x300, BYTES("\x0e\x70")); /* discarded by the linker */
	add_fde(0x300, 16, BYTES("\x0e\x30"));
	add_fde(0x100, 16, BYTES("\x0e\x10"));
	add_fde(0x200, 16, BYTES("\x0e\x20"));
	CHECK_TEXT(rule_at(0x100), "r7+16 [-8] r6 r3");
	CHECK_TEXT(rule_at(0x208), "r7+32 [-8] r6 r3");
	CHECK_TEXT(rule_at(0x30f), "r7+48 [-8] r6 r3");
	CHECK_TEXT(rule_at(0x180), "none");
}

static void a_header_without_a_table_still_leads_to_eh_frame(void)
{
	one_function(BYTES("\x0e\x10"));
	scene.image[INDEX + 2] = scene.image[INDEX + 3] = 0xff;
	CHECK_TEXT(rule_at(TEXT), "r7+16 [-8] r6 r3");
}

static void rules_change_through_prologue_and_epilogues(void)
{
	one_function(BYTES("\x41\x0e\x10\x86\2"
			   "\x43\x0d\6\x11\3\3"
			   "\2\x10\x0a\x0c\7\x08\xc6\x08\3"
			   "\x41\x0b\x2e\x10"
			   "\3\0\1\x13\x7c\x09\6\x0c\7\3"));
	CHECK_TEXT(rule_at(TEXT), "r7+8 [-8] r6 r3");
	CHECK_TEXT(rule_at(TEXT + 3), "r7+16 [-8] [-16] r3");
	CHECK_TEXT(rule_at(TEXT + 4), "r6+16 [-8] [-16] [-24]");
	CHECK_TEXT(rule_at(TEXT + 20), "r7+8 [-8] r6 r3");
	CHECK_TEXT(rule_at(TEXT + 21), "r6+16 [-8] [-16] [-24]");
	CHECK_TEXT(rule_at(TEXT + 277), "r6+32 [-8] r12 ?");
}

static void expressions_of_plt_stubs_and_realigned_stacks(void)
{
	one_function(
		BYTES("\x0f\x0b\x77\x08\x80\0\x3f\x1a\x3b\x2a\x33\x24\x22"));
	CHECK_TEXT(rule_at(TEXT + 16 + 10), "r7+8 [-8] r6 r3");
	CHECK_TEXT(rule_at(TEXT + 16 + 11), "r7+16 [-8] r6 r3");
	one_function(BYTES("\x0f\3\x76\x78\6\x10\6\2\x76\0"));
	CHECK_TEXT(rule_at(TEXT), "[r6-8]+0 [-8] [r6+0] r3");
	one_function(BYTES("\x0f\5\x77\x20\6\x23\x08"));
	CHECK_TEXT(rule_at(TEXT), "[r7+32]+8 [-8] r6 r3");
}

static void an_undefined_return_address_ends_the_stack(void)
{
	one_function(BYTES("\7\x10"));
	CHECK_TEXT(rule_at(TEXT), "outermost");
}

static void what_no_rule_can_express_is_declined(void)
{
	one_function(BYTES("\x0f\4\x77\0\6\6")); /* two loads */
	CHECK_TEXT(rule_at(TEXT), "none");
	one_function(BYTES("\x0b")); /* nothing was remembered */
	CHECK_TEXT(rule_at(TEXT), "none");
	one_function(BYTES("\x0a\x0a\x0a\x0a\x0a"));
	CHECK_TEXT(rule_at(TEXT), "none");
	one_function(BYTES("\x3f\0")); /* no such instruction */
	CHECK_TEXT(rule_at(TEXT), "none");
	one_function(BYTES("\x0c\7")); /* cut short */
	CHECK_TEXT(rule_at(TEXT), "none");
	one_function(BYTES("\x09\7\x08")); /* longjmp's switch of stacks */
	CHECK_TEXT(rule_at(TEXT), "none");
}

static const char *inline_rule(uint32_t word)
{
	begin_scene(PSAMPLE_ARM, HAS_EXIDX);
	add_exidx(TEXT, word);
	return rule_at(TEXT);
}

static void exidx_opcodes(void)
{
	CHECK_TEXT(inline_rule(0x80b0b0b0), "r13+0 r14 r11 r7");
	CHECK_TEXT(inline_rule(0x8002abb0), "r13+32 [-4] r11 [-8]");
	CHECK_TEXT(inline_rule(0x80978408), "r7+8 [-4] r11 [-8]");
	CHECK_TEXT(inline_rule(0x809b40af), "r11+32 [-4] [-8] [-24]");
	CHECK_TEXT(inline_rule(0x80b108a8), "r13+12 [-4] r11 r7");
	CHECK_TEXT(inline_rule(0x80c981a8), "r13+24 [-4] r11 r7");
	CHECK_TEXT(inline_rule(0x80d1b8a8), "r13+36 [-4] r11 r7");
	CHECK_TEXT(inline_rule(0x80b28101), "r13+1032 r14 r11 r7");
	CHECK_TEXT(inline_rule(0x808000b0), "none"); /* refuses to unwind */
	CHECK_TEXT(inline_rule(0x80b4b0b0), "none"); /* spare */
	CHECK_TEXT(inline_rule(1), "none");
}

static void exidx_entries_and_extab(void)
{
	for (uint8_t big_endian = 0; big_endian < 2; big_endian++) {
		begin_scene(PSAMPLE_ARM, HAS_EXIDX);
		scene.big_endian = big_endian;
		add_exidx(0x100, 0x80a8b0b0);
		add_exidx(0x140, 1);
		add_exidx(0x180, table_end - (INDEX + 20));
		put(0x81010101, 4);
		put(0x01a8b0b0, 4);
		/* C++, with a personality routine. */
		add_exidx(0x1c0, table_end - (INDEX + 28));
		put(0x7fffff00, 4);
		put(0x01020202, 4);
		put(0x8400b0b0, 4);
		add_exidx(0x200, 1);
		CHECK_TEXT(rule_at(0xfe), "none");
		CHECK_TEXT(rule_at(0x13e), "r13+8 [-4] r11 r7");
		CHECK_TEXT(rule_at(0x140), "none");
		CHECK_TEXT(rule_at(0x180), "r13+32 [-4] r11 r7");
		CHECK_TEXT(rule_at(0x1fe), "r13+40 [-4] r11 r7");
		CHECK_TEXT(rule_at(0x200), "none");
	}
}

static void functions_start_where_their_entries_do(void)
{
	struct psample_memory memory = { 0 };
	struct psample_unwinder *unwinder = psample_unwinder_new(&memory);
	struct psample_elf elf;

	one_function(BYTES(""));
	elf = scene_elf(&scene);
	CHECK_EQUAL(psample_function_start(unwinder, &elf, TEXT + 99), TEXT);
	CHECK_EQUAL(psample_function_start(unwinder, &elf, TEXT - 1), 0);
	psample_free(&memory, unwinder);
	CHECK_EQUAL(memory.used, 0);
}

int main(void)
{
	RUN(each_table_finds_each_function_and_no_gap);
	RUN(tables_without_an_index_may_be_in_any_order);
	RUN(a_header_without_a_table_still_leads_to_eh_frame);
	RUN(rules_change_through_prologue_and_epilogues);
	RUN(expressions_of_plt_stubs_and_realigned_stacks);
	RUN(an_undefined_return_address_ends_the_stack);
	RUN(what_no_rule_can_express_is_declined);
	RUN(exidx_opcodes);
	RUN(exidx_entries_and_extab);
	RUN(functions_start_where_their_entries_do);
	return check_failures != 0;
}
