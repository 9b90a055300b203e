/*
 * Reading instructions: the checks for calls, and the traps that compiled code
 * sets too seldom for the oracle's percentages to show.
 */
#include "../fuzz/seed.h"
#include "bare_code.h"
#include "check.h"

static struct psample_decoder decoder;
static struct psample_elf elf;

/* @listing is in hexadecimal, grouped as by objdump. Returns its end. */
static uint64_t load(enum instruction_set set, const char *listing)
{
	static uint8_t bytes[256];
	size_t size = 1;
	char *end;

	bytes[0] = (uint8_t)set;
	for (; *listing; listing = end + (*end == ' ')) {
		unsigned long value = strtoul(listing, &end, 16);
		size_t count = (size_t)(end - listing) / 2;

		for (size_t i = 0; i < count; i++)
			bytes[size++] =
				(uint8_t)(value >>
					  8 * (set == SET_MIPS ||
							       set == SET_ARM_BE32 ?
						       count - 1 - i :
						       i));
	}
	keep_seed(bytes, size);
	elf = bare_code(bytes, size);
	return CODE + size - 1;
}

static int ends_in_call(enum instruction_set set, unsigned mode,
			const char *listing)
{
	return psample_flow_before(&elf, load(set, listing) + mode,
				   &(uint32_t){ 0 }) == PSAMPLE_CALL;
}

/* As "r13+8 c-4": the CFA, and where the return address is. */
static const char *rule_at(unsigned offset, int returned)
{
	static char text[64];
	struct psample_rule rule;
	const struct psample_saved *link = &rule.saved[PSAMPLE_RETURN];

	if (!psample_decode_rule(&decoder, &elf, CODE + offset, returned,
				 &rule))
		return "none";
	snprintf(text, sizeof(text),
		 link->where == PSAMPLE_AT_CFA ? "r%d%+d c%d" : "r%d%+d r%d",
		 rule.base, rule.offset,
		 link->where == PSAMPLE_AT_CFA ? link->offset : link->reg);
	return text;
}

static void arm_calls(void)
{
	CHECK(ends_in_call(SET_ARM, 0, "ebfffffe"));
	CHECK(ends_in_call(SET_ARM_BE32, 0, "1bfffffe"));
	CHECK(ends_in_call(SET_ARM, 0, "fa000010"));
	CHECK(ends_in_call(SET_ARM, 0, "e12fff33"));
	CHECK(ends_in_call(SET_ARM, 0, "e1a0e00f e593f008"));
	CHECK(!ends_in_call(SET_ARM, 0, "e1a00000 e593f008"));
	CHECK(!ends_in_call(SET_ARM, 0, "eafffffe"));
	CHECK(!ends_in_call(SET_ARM, 1, "ebfffffe"));
	CHECK(ends_in_call(SET_ARM, 1, "f7ff fffe"));
	CHECK(ends_in_call(SET_ARM, 1, "4798"));
	CHECK(!ends_in_call(SET_ARM, 1, "4718"));
	CHECK(!ends_in_call(SET_ARM, 1, "4798 2000"));
	CHECK(!ends_in_call(SET_ARM, 1, "f7ff bffe"));
}

static void mips_calls(void)
{
	CHECK(ends_in_call(SET_MIPS, 0, "0320f809 00000000"));
	CHECK(ends_in_call(SET_MIPSEL, 0, "04110010 00000000"));
	CHECK(!ends_in_call(SET_MIPSEL, 0, "0320f809"));
	CHECK(!ends_in_call(SET_MIPSEL, 0, "03200008 00000000"));
	CHECK(ends_in_call(SET_MIPS, 1, "1800 0010 6500"));
	CHECK(ends_in_call(SET_MIPSEL, 1, "ea40 6500"));
	CHECK(ends_in_call(SET_MIPSEL, 1, "eac0"));
	CHECK(!ends_in_call(SET_MIPSEL, 1, "ea80"));
}

static void other_calls(void)
{
	CHECK(ends_in_call(SET_AARCH64, 0, "94000010"));
	CHECK(ends_in_call(SET_AARCH64, 0, "d73f0822")); /* blraa */
	CHECK(!ends_in_call(SET_AARCH64, 0, "14000010"));
	CHECK(!ends_in_call(SET_AARCH64, 1, "94000010"));
	CHECK(ends_in_call(SET_RISCV, 0, "010000ef"));
	CHECK(ends_in_call(SET_RISCV, 0, "9782"));
	CHECK(!ends_in_call(SET_RISCV, 0, "0100006f"));
	CHECK(!ends_in_call(SET_RISCV, 0, "9002"));
	CHECK(ends_in_call(SET_X86_64, 0, "e8 00000010"));
	CHECK(ends_in_call(SET_X86_64, 0, "41 ff d4"));
	CHECK(ends_in_call(SET_X86_64, 0, "ff 54 24 08"));
	CHECK(ends_in_call(SET_X86_64, 0, "ff 15 00001000"));
	CHECK(ends_in_call(SET_X86_64, 0, "ff 14 c5 00001000"));
	CHECK(!ends_in_call(SET_X86_64, 0, "ff e0"));
	CHECK(!ends_in_call(SET_X86_64, 0, "ff d0 90"));
}

static void a_call_that_never_returns(void)
{
	/* push {r4, lr}; bl; then a function with a larger frame */
	load(SET_ARM, "b510 f7ff fffe b5f0 b083 f7ff fffe b003 bdf0");
	CHECK_TEXT(rule_at(6 + 1, 1), "r13+8 c-4");
	CHECK_TEXT(rule_at(6, 0), "r13+0 r14");
	CHECK_EQUAL(psample_decode_start(&decoder, &elf, CODE + 13), CODE + 6);

	/* push {r4, lr}; ldr r0, =; bl; a literal that reads as a pop */
	load(SET_ARM, "b510 4801 f7ff fffe 0001bdf0");
	CHECK_TEXT(rule_at(8 + 1, 1), "r13+8 c-4");
}

static void a_vector_shift_that_reads_like_a_literal(void)
{
	/* nop; vshr.u64 q10, q0, #1; bx lr */
	load(SET_ARM, "bf00 ffff 40d0 4770");
	CHECK_TEXT(rule_at(2, 0), "r13+0 r14");
}

/* push {r4, lr}, then 2,000 moves and @last. Asks until there is a rule. */
static void check_paused_search(uint16_t last, unsigned offset)
{
	static uint8_t bytes[1 + 4004];
	unsigned pauses = 0;
	const char *rule;

	bytes[0] = SET_ARM;
	for (size_t i = 1; i < sizeof(bytes); i += 2) {
		unsigned half = i == 1		      ? 0xb510 :
				i + 2 < sizeof(bytes) ? 0x2000 :
							last;

		bytes[i] = (uint8_t)half;
		bytes[i + 1] = (uint8_t)(half >> 8);
	}
	elf = bare_code(bytes, sizeof(bytes));
	memset(&decoder, 0, sizeof(decoder));
	decoder.deadline = 1;
	do {
		decoder.unfinished = 0;
		rule = rule_at(offset + 1, 0);
	} while (decoder.unfinished && ++pauses < 100);
	CHECK(pauses > 4 && pauses < 20);
	CHECK_TEXT(rule, "r13+8 c-4");
	memset(&decoder, 0, sizeof(decoder));
}

static void a_long_search_pauses_and_goes_on(void)
{
	check_paused_search(0xbd10, 2);	   /* ahead, to pop {r4, pc} */
	check_paused_search(0xe7fe, 4000); /* back, from before "b ." */
}

static void a_call_on_a_new_stack(void)
{
	/* Three nops; lw at, 28(s8); move sp, at; jalr a0; nop */
	load(SET_MIPS,
	     "00000000 00000000 00000000 8fc1001c 0001e825 0080f809 00000000");
	CHECK(psample_follows_new_stack(&elf, CODE + 28));
	/* The same with lw at, 28(sp), as after an array of variable length. */
	load(SET_MIPS,
	     "00000000 00000000 00000000 8fa1001c 0020e825 0080f809 00000000");
	CHECK(!psample_follows_new_stack(&elf, CODE + 28));
}

static void a_conditional_epilogue(void)
{
	/* push; sub sp; cmp; addeq sp; popeq {r4, pc}; b . */
	load(SET_ARM, "e92d4010 e24dd008 e3500000 028dd008 08bd8010 eafffffe");
	CHECK_TEXT(rule_at(8, 0), "r13+16 c-4");
	CHECK_TEXT(rule_at(20, 0), "r13+16 c-4");

	/* The same in an IT block. */
	load(SET_ARM, "b510 b082 2800 bf04 b002 bd10 e7fe");
	CHECK_TEXT(rule_at(4, 0), "r13+16 c-4");
	CHECK_TEXT(rule_at(12, 0), "r13+16 c-4");
}

static void a_frame_made_in_a_delay_slot(void)
{
	/* beqz a0, 1f; addiu sp, -32; break; 1: sw ra; jalr t9; nop; break */
	load(SET_MIPS,
	     "10800002 27bdffe0 0000000d afbf001c 0320f809 00000000 0000000d");
	CHECK_TEXT(rule_at(12, 0), "r29+32 r31");
	CHECK_TEXT(rule_at(24, 1), "r29+32 c-4");
}

static void a_switch_with_and_without_a_frame(void)
{
	/* addiu sp, -24; sw ra; jr v0; nop; a case that ends the same way */
	load(SET_MIPSEL,
	     "27bdffe8 afbf0014 00400008 00000000 8c820000 00400008 00000000");
	CHECK_TEXT(rule_at(16, 0), "r29+24 c-4");

	/* Now what follows that jump returns at once, so it is in a leaf. */
	load(SET_MIPSEL,
	     "27bdffe8 afbf0014 00400008 00000000 8c820000 00400008 00000000 03e00008 00000000");
	CHECK_TEXT(rule_at(16, 0), "r29+0 r31");
}

static void x86_frames(void)
{
	/* push bp; mov bp, sp; sub sp, 16; call; leave; ret */
	load(SET_X86_64, "55 48 89 e5 48 83 ec 10 e8 00000000 c9 c3");
	CHECK_TEXT(rule_at(1, 0), "r7+16 c-8");
	CHECK_TEXT(rule_at(13, 1), "r6+16 c-8");
	CHECK(!psample_may_jump(&decoder, &elf, CODE, CODE + 99));

	/* push bx; push ax; push ax; a call that never returns; ret */
	load(SET_X86_64, "53 50 50 e8 00000000 c3");
	CHECK_TEXT(rule_at(8, 1), "r7+32 c-8");

	/* V8: mov sp, bp; pop bp; pop cx; lea sp, [sp+ax*8]; push cx; ret */
	load(SET_X86_64, "48 89 ec 5d 59 48 8d 24 c4 51 c3");
	CHECK_TEXT(rule_at(0, 0), "r6+16 c-8");

	/* jmp *ax */
	load(SET_X86_64, "ff e0");
	CHECK(psample_may_jump(&decoder, &elf, CODE, CODE + 99));
}

static void code_that_leads_nowhere(void)
{
	load(SET_AARCH64, "94000000 17ffffff");
	CHECK_TEXT(rule_at(4, 1), "none");
	CHECK_TEXT(rule_at(8, 0), "none");
	CHECK_EQUAL(psample_decode_start(&decoder, &elf, CODE + 4), 0);
}

int main(void)
{
	RUN(arm_calls);
	RUN(mips_calls);
	RUN(other_calls);
	RUN(a_call_that_never_returns);
	RUN(a_vector_shift_that_reads_like_a_literal);
	RUN(a_long_search_pauses_and_goes_on);
	RUN(a_call_on_a_new_stack);
	RUN(a_conditional_epilogue);
	RUN(a_frame_made_in_a_delay_slot);
	RUN(a_switch_with_and_without_a_frame);
	RUN(x86_frames);
	RUN(code_that_leads_nowhere);
	return check_failures != 0;
}
