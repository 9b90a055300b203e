/* Walks over made-up stacks: how they go on, and why they end. */
#include <stdio.h>

#include "check.h"
#include "scene_writer.h"

/* Three functions, outermost first; each makes a call that returns to +32. */
enum {
	START = 0x100,
	MIDDLE = 0x200,
	LEAF = 0x280,
	STUB = 0x300,
	BACK = LOADED + 32
};

static const char *walk_chain(const uint64_t *chain, unsigned length)
{
	static const char *const outcomes[] = { "whole",	"too small",
						"no rule",	"bad return",
						"unreadable",	"too deep",
						"no registers", "broken" };
	static char text[256];
	struct psample_trace trace;
	enum psample_outcome outcome =
		scene_walk(&scene, chain, length, &trace);
	char *end = text;

	keep_seed(&scene, sizeof(scene));
	for (unsigned i = 0; i < trace.depth && i < 6; i++)
		end += sprintf(end, "%x ", (unsigned)trace.places[i].pc);
	sprintf(end, "%s", outcomes[outcome]);
	return text;
}

static const char *walk(void)
{
	return walk_chain(NULL, 0);
}

static void set_code(unsigned address, const char *code, size_t size)
{
	memcpy(scene.image + address, code, size);
}

static void add_calls(const char *call, size_t size)
{
	scene.entry = START;
	for (unsigned at = START; at < STUB; at += 0x80)
		set_code(at + 32 - (unsigned)size, call, size);
	set_register(arch->pc, LOADED + LEAF);
}

/* MIDDLE has a frame record and 16 more bytes; LEAF has no frame. */
static void x86_64_scene(void)
{
	begin_scene(PSAMPLE_X86_64, HAS_EH_FRAME_HDR);
	add_calls(BYTES("\xe8\0\0\0\0"));
	add_cie(BYTES("\x0c\7\x08\x90\1"));
	add_fde(START, 64, BYTES("\7\x10"));
	add_fde(MIDDLE, 64, BYTES("\x0c\6\x10\x86\2"));
	add_fde(LEAF, 64, BYTES(""));
	set_stack(0, BACK + MIDDLE);
	set_register(6, STACK + 24);
	set_stack(32, BACK + START);
}

static void aarch64_scene(void)
{
	begin_scene(PSAMPLE_AARCH64, HAS_EH_FRAME);
	add_calls(BYTES("\0\0\x3f\xd6"));
	set_code(LEAF, BYTES("\xc0\x03\x5f\xd6"));
	add_cie(BYTES("\x0c\x1f\0"));
	add_fde(MIDDLE, 64, BYTES("\x2d\x0e\x20\x9d\4\x9e\3"));
	add_fde(LEAF, 64, BYTES(""));
	set_register(30, BACK + MIDDLE);
	set_register(29, STACK);
	set_stack(8, BACK + START);
}

static void callers_lie_inside_their_calls(void)
{
	x86_64_scene();
	CHECK_TEXT(walk(), "10280 1021f 1011f whole");
}

static void a_return_address_must_follow_a_call_in_code(void)
{
	x86_64_scene();
	set_stack(24, STACK + 64);
	set_stack(32, BACK + START + 9);
	CHECK_TEXT(walk(), "10280 1021f bad return");
	set_stack(32, LOADED + TABLE);
	CHECK_TEXT(walk(), "10280 1021f bad return");
	set_stack(32, STACK);
	CHECK_TEXT(walk(), "10280 1021f bad return");
}

static void a_null_ends_the_stack_only_with_a_null_frame(void)
{
	x86_64_scene();
	set_stack(32, 0);
	CHECK_TEXT(walk(), "10280 1021f whole");
	set_stack(24, 1);
	CHECK_TEXT(walk(), "10280 1021f bad return");
}

static void a_coroutine_begins_with_a_planted_return(void)
{
	x86_64_scene();
	set_stack(32, LOADED + LEAF + 1);
	CHECK_TEXT(walk(), "10280 1021f whole");
	set_stack(24, STACK + 64);
	CHECK_TEXT(walk(), "10280 1021f bad return");
	set_stack(32, LOADED + LEAF);
	CHECK_TEXT(walk(), "10280 1021f whole");
}

static void a_full_copy_is_blamed_for_what_lies_beyond(void)
{
	x86_64_scene();
	set_register(6, STACK + sizeof(scene.stack) - 8);
	scene.cut = 1;
	CHECK_TEXT(walk(), "10280 1021f too small");
	scene.cut = 0;
	set_stack(32, 0);
	CHECK_TEXT(walk(), "10280 1021f bad return");
}

/* STUB's frame is 8 KiB, and ends where LEAF's does. */
static void a_large_frame_gets_the_caller_that_was_seen_above_it(void)
{
	x86_64_scene();
	add_fde(STUB, 64, BYTES("\x0e\x88\x40"));
	scene.cut = 1;
	for (int calls = 0; calls < 2; calls++) {
		set_register(arch->sp, STACK - 8192);
		set_register(arch->pc, LOADED + STUB);
		CHECK_TEXT(walk(), "10300 too small");
		set_register(arch->sp, STACK);
		set_register(arch->pc, LOADED + LEAF);
		CHECK_TEXT(walk(), "10280 1021f 1011f whole");
	}
	set_code(MIDDLE + 43, BYTES("\xe8\xd0\0\0\0"));
	set_register(arch->sp, STACK - 8192);
	set_register(arch->pc, LOADED + STUB);
	CHECK_TEXT(walk(), "10300 1022f 1011f whole");
}

static void only_exec_and_exit_discard_a_stack(void)
{
	struct psample_snapshot snapshot = { .machine = PSAMPLE_ARM };

	CHECK(!psample_stack_is_gone(&snapshot));
	snapshot.regs[7] = 11;
	CHECK(psample_stack_is_gone(&snapshot));
	snapshot.stack_size = 64;
	CHECK(!psample_stack_is_gone(&snapshot));
}

static void no_stack_goes_round_or_on_for_ever(void)
{
	x86_64_scene();
	set_stack(24, STACK + 24);
	set_stack(32, BACK + MIDDLE);
	CHECK_TEXT(walk(), "10280 1021f 1021f bad return");
	for (unsigned i = 0; i < 2 * SCENE_DEPTH; i++)
		set_stack(i * 8, BACK + LEAF);
	CHECK_TEXT(walk(), "10280 1029f 1029f 1029f 1029f 1029f too deep");
}

static void frame_pointers_lead_through_jit_code(void)
{
	x86_64_scene();
	set_stack(24, STACK + 64);
	set_stack(32, JIT + 9);
	set_stack(64, STACK + 96);
	set_stack(72, BACK + MIDDLE);
	set_stack(104, BACK + START);
	/* That call is a direct one, so some frame must lie in between. */
	CHECK_TEXT(walk(), "10280 1021f 20008 0 1021f 1011f whole");
	set_stack(24, 42);
	set_stack(72, 0);
	set_stack(104, 0);
	CHECK_TEXT(walk(), "10280 1021f 20008 unreadable");
}

static void a_gap_is_crossed_only_by_a_walk_that_reaches_the_entry(void)
{
	x86_64_scene();
	set_register(arch->pc, JIT);
	set_register(6, 42);
	set_stack(0, BACK + LEAF); /* stale, and leads nowhere */
	set_stack(32, 0);
	CHECK_TEXT(walk(), "20000 unreadable");
	set_stack(64, STACK + 96);
	set_stack(72, BACK + MIDDLE);
	set_stack(104, BACK + START);
	set_code(MIDDLE + 27, BYTES("\x90\x90\x90\xff\xd0"));
	store(scene.image + START + 28, MIDDLE - (START + 32), 4);
	CHECK_TEXT(walk(), "20000 0 1021f 1011f whole");
}

static void a_null_is_no_end_below_a_whole_stack(void)
{
	x86_64_scene();
	set_stack(32, 0);
	set_stack(200, BACK + START);
	CHECK_TEXT(walk(), "10280 1021f 0 1011f whole");
}

static void a_frame_record_finds_sp_again_on_aarch64(void)
{
	aarch64_scene();
	set_register(arch->pc, JIT);
	set_register(29, STACK + 16);
	set_stack(16, STACK + 128);
	set_stack(24, BACK + MIDDLE);
	set_stack(136, BACK + START);
	CHECK_TEXT(walk(), "20000 1021f 1011f whole");
}

static void without_a_frame_pointer_a_direct_call_is_taken_for_stale(void)
{
	aarch64_scene();
	set_register(arch->pc, JIT);
	set_register(29, 77);
	set_register(30, 0);
	set_stack(0, STACK + 128);
	set_stack(8, BACK + MIDDLE);
	set_stack(136, BACK + START);
	set_code(MIDDLE + 28, BYTES("\x19\0\0\x94"));
	CHECK_TEXT(walk(), "20000 0 1011f whole");
}

/* The table says that STUB has a frame; its instructions, that it has none. */
static void a_table_comes_first_only_if_it_describes_an_epilogue(void)
{
	for (int restores = 0; restores < 2; restores++) {
		aarch64_scene();
		set_code(STUB, BYTES("\xc0\x03\x5f\xd6"));
		add_fde(STUB, 64, "\x0e\x20\x9d\4\x9e\3\x48\xde",
			7 + (size_t)restores);
		set_register(arch->pc, LOADED + STUB);
		CHECK_TEXT(walk(), restores ? "10300 1011f whole" :
					      "10300 1021f 1011f whole");
	}
}

static void signatures_are_stripped_from_return_addresses(void)
{
	aarch64_scene();
	set_register(30, (BACK + MIDDLE) | 0x002b000000000000);
	set_stack(8, (BACK + START) | 0x007fff8000000000);
	CHECK_TEXT(walk(), "10280 1021f 1011f whole");
}

static void the_kernels_chain_gets_the_leafs_caller(void)
{
	const uint64_t chain[] = { LOADED + LEAF, BACK + START, 77 };

	aarch64_scene();
	CHECK_TEXT(walk_chain(chain, 3), "10280 1021f 1011f whole");
	x86_64_scene();
	CHECK_TEXT(walk_chain(chain, 3), "10280 1021f 1011f whole");
	CHECK_TEXT(walk_chain(chain, 1), "10280 1021f broken");
}

static void the_kernels_chain_is_cut_where_it_goes_wrong(void)
{
	const uint64_t garbage[] = { LOADED + MIDDLE + 8, BACK + START + 9 };
	const uint64_t skips[] = { LOADED + MIDDLE + 8, BACK + LEAF,
				   BACK + START };

	x86_64_scene();
	CHECK_TEXT(walk_chain(garbage, 2), "10208 broken");
	CHECK_TEXT(walk_chain(skips, 3), "10208 1029f broken");
}

/* A handler in LEAF has interrupted the first instruction of LEAF. */
static void a_signal_frame_holds_every_register(void)
{
	x86_64_scene();
	set_code(STUB, BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"));
	set_stack(0, LOADED + STUB);
	set_stack(48 + 10 * 8, STACK + 424);
	set_stack(48 + 15 * 8, STACK + 400);
	set_stack(48 + 16 * 8, LOADED + LEAF);
	set_stack(400, BACK + MIDDLE);
	set_stack(432, BACK + START);
	CHECK_TEXT(walk(), "10280 10300 10280 1021f 1011f whole");
}

/* No machine here boots a big-endian kernel. */
static void a_big_endian_mips_signal_frame(void)
{
	begin_scene(PSAMPLE_MIPS, 0);
	scene.big_endian = 1;
	add_calls(BYTES("\x03\x20\xf8\x09\0\0\0\0"));
	set_code(LEAF, BYTES("\x03\xe0\0\x08"));
	set_code(STUB, BYTES("\x24\x02\x10\x61\0\0\0\x0c"));
	set_register(arch->pc, LOADED + STUB + 4);
	store(scene.stack + 184, LOADED + LEAF, 8);
	store(scene.stack + 192 + 29 * 8, STACK + 700, 8);
	store(scene.stack + 192 + 31 * 8, BACK + START, 8);
	CHECK_TEXT(walk(), "10304 10280 1011f whole");
}

/* A helper in [vectors], called by exidx code, called by DWARF code. */
static void the_method_changes_from_frame_to_frame(void)
{
	begin_scene(PSAMPLE_ARM, HAS_EXIDX | HAS_DEBUG_FRAME);
	add_calls(BYTES("\x98\x47"));
	add_cie(BYTES("\x0c\x0d\0"));
	add_fde(MIDDLE, 64, BYTES("\x0e\x18\x8e\1"));
	add_exidx(START, 1);
	add_exidx(LEAF, 0x8001a8b0);
	set_register(arch->pc, VECTORS + 16);
	set_register(14, BACK + LEAF + 1);
	set_stack(12, BACK + MIDDLE + 1);
	set_stack(36, BACK + START + 1);
	CHECK_TEXT(walk(), "40010 1029f 1021f 1011f whole");
}

static void a_thread_starts_in_the_stub_that_will_exit(void)
{
	aarch64_scene();
	scene.entry = 0;
	CHECK_TEXT(walk(), "10280 1021f 1011f no rule");
	set_code(START + 32, BYTES("\xa8\x0b\x80\xd2\x01\0\0\xd4"));
	CHECK_TEXT(walk(), "10280 1021f 1011f whole");
}

static void a_riscv_process_starts_at_its_arguments(void)
{
	begin_scene(PSAMPLE_RISCV, 0);
	set_code(LEAF, BYTES("\x82\x80"));
	set_register(arch->pc, LOADED + LEAF);
	set_register(1, 0xdead0000);
	set_stack(0, 1);
	set_stack(8, STACK + 100);
	CHECK_TEXT(walk(), "10280 whole");
	set_stack(16, STACK + 200);
	CHECK_TEXT(walk(), "10280 bad return");
}

static void the_unwinder_fits_any_budget_or_gives_it_back(void)
{
	unsigned made = 0;

	for (size_t limit = 64; limit < 4 << 20; limit += limit / 8) {
		struct psample_memory memory = { .limit = limit };
		struct psample_unwinder *unwinder =
			psample_unwinder_new(&memory);

		made += unwinder != NULL;
		psample_free(&memory, unwinder);
		CHECK_EQUAL(memory.used, 0);
	}
	CHECK(made > 20);
}

int main(void)
{
	RUN(callers_lie_inside_their_calls);
	RUN(a_return_address_must_follow_a_call_in_code);
	RUN(a_null_ends_the_stack_only_with_a_null_frame);
	RUN(a_coroutine_begins_with_a_planted_return);
	RUN(a_full_copy_is_blamed_for_what_lies_beyond);
	RUN(a_large_frame_gets_the_caller_that_was_seen_above_it);
	RUN(only_exec_and_exit_discard_a_stack);
	RUN(no_stack_goes_round_or_on_for_ever);
	RUN(frame_pointers_lead_through_jit_code);
	RUN(a_gap_is_crossed_only_by_a_walk_that_reaches_the_entry);
	RUN(a_null_is_no_end_below_a_whole_stack);
	RUN(a_frame_record_finds_sp_again_on_aarch64);
	RUN(without_a_frame_pointer_a_direct_call_is_taken_for_stale);
	RUN(a_table_comes_first_only_if_it_describes_an_epilogue);
	RUN(signatures_are_stripped_from_return_addresses);
	RUN(the_kernels_chain_gets_the_leafs_caller);
	RUN(the_kernels_chain_is_cut_where_it_goes_wrong);
	RUN(a_signal_frame_holds_every_register);
	RUN(a_big_endian_mips_signal_frame);
	RUN(the_method_changes_from_frame_to_frame);
	RUN(a_thread_starts_in_the_stub_that_will_exit);
	RUN(a_riscv_process_starts_at_its_arguments);
	RUN(the_unwinder_fits_any_budget_or_gives_it_back);
	return check_failures != 0;
}
