/* The ELF reader on made-up files, in both word sizes and byte orders. */
#include <elf.h>

#include "../fuzz/seed.h"
#include "answers.h"

/* The file's layout; an address is its offset plus BIAS. */
enum {
	NOTE = 0x500,
	STRINGS = 0x540,
	SYMBOLS = 0x1000,
	TEXT = 0x1400,
	TEXT_END = 0x1800,
	SECTIONS = 0x1800,
	FILE_SIZE = 0x1a00,
	BIAS = 0x10000,
	CODE = BIAS + TEXT
};

static uint8_t image[FILE_SIZE];
static unsigned word, at, strings_end, symbols_end, nr_segments;
static int big_endian;
static struct psample_cache cache;
static struct psample_elf elf;

static void put(uint64_t value, unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		image[at++] =
			(uint8_t)(value >> 8 * (big_endian ? size - 1 - i : i));
}

static unsigned add_string(const char *text)
{
	unsigned offset = strings_end - STRINGS;

	memcpy(image + strings_end, text, strlen(text) + 1);
	strings_end += (unsigned)strlen(text) + 1;
	return offset;
}

static void add_segment(unsigned type, unsigned flags, uint64_t offset,
			uint64_t address, uint64_t size)
{
	at = 64 + nr_segments++ * (8 + 6 * word);
	put(type, 4);
	put(flags, word - 4);
	put(offset, word);
	put(address, word);
	put(address, word);
	put(size, word);
	put(size, word);
	put(flags, 8 - word);
	at = 32 + 3 * word;
	put(nr_segments, 2);
}

static void set_section(unsigned index, const char *name, unsigned type,
			unsigned flags, uint64_t offset, uint64_t size)
{
	at = SECTIONS + index * (16 + 6 * word);
	put(add_string(name), 4);
	put(type, 4);
	put(flags, word);
	put(BIAS + offset, word);
	put(offset, word);
	put(size, word);
	put(2, 4);
}

static void add_symbol(const char *name, unsigned binding, unsigned type,
		       uint64_t start, uint64_t size)
{
	at = symbols_end;
	put(add_string(name), 4);
	put(start, 8 - word);
	put(size, 8 - word);
	put(ELF32_ST_INFO(binding, type), 1);
	put(0, 1);
	put(start ? 1 : SHN_UNDEF, 2);
	put(start, 2 * word - 8);
	put(size, 2 * word - 8);
	symbols_end = at;
	set_section(3, "", SHT_SYMTAB, 0, SYMBOLS, symbols_end - SYMBOLS);
}

static void begin(unsigned machine)
{
	memset(image, 0, sizeof(image));
	memcpy(image, ELFMAG, sizeof(ELFMAG));
	image[EI_CLASS] = (uint8_t)(word / 4);
	image[EI_DATA] = big_endian ? ELFDATA2MSB : ELFDATA2LSB;
	at = EI_NIDENT;
	put(ET_DYN, 2);
	put(machine, 2);
	at = 24 + word;
	put(64, word);
	put(SECTIONS, word);
	at += 12;
	put(4, 2);
	put(2, 2);
	nr_segments = 0;
	strings_end = STRINGS + 1;
	symbols_end = SYMBOLS;
	set_section(1, ".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, TEXT,
		    TEXT_END - TEXT);
	set_section(2, ".strtab", SHT_STRTAB, 0, STRINGS, SYMBOLS - STRINGS);
	add_symbol("", STB_LOCAL, STT_NOTYPE, 0, 0);
}

static void begin_library(unsigned machine)
{
	begin(machine);
	add_segment(PT_LOAD, PF_R | PF_X, 0, BIAS, TEXT_END);
}

static int read_image(size_t size)
{
	psample_file_wrap(&elf.file, &cache, image, size);
	return psample_elf_read(&elf);
}

static const char *names(const struct psample_lookup *question)
{
	keep_seed(image, sizeof(image));
	CHECK_EQUAL(read_image(sizeof(image)), 0);
	CHECK_EQUAL(psample_symbols_find(&elf, question), 0);
	return answered();
}

static void hidden_functions_take_no_neighbours_name(void)
{
	begin_library(EM_X86_64);
	add_symbol("late", STB_GLOBAL, STT_GNU_IFUNC, CODE + 0x100, 0x10);
	add_symbol("early", STB_GLOBAL, STT_FUNC, CODE + 0x10, 0x20);
	add_symbol("sizeless", STB_GLOBAL, STT_FUNC, CODE + 0x200, 0);
	add_symbol("imported", STB_GLOBAL, STT_FUNC, 0, 0x100000);
	CHECK_TEXT(names(ASK(CODE, CODE + 0x10, CODE + 0x2f, CODE + 0x30,
			     CODE + 0x108, CODE + 0x300)),
		   "? early early ? late ?");
	CHECK_EQUAL(answers[2].start, CODE + 0x10);
	CHECK_EQUAL(answers[2].size, 0x20);
}

static void sizeless_symbols_reach_the_next_one_or_the_sections_end(void)
{
	begin_library(EM_X86_64);
	add_symbol("first", STB_LOCAL, STT_NOTYPE, CODE, 0);
	add_symbol("sized", STB_GLOBAL, STT_FUNC, CODE + 0x40, 8);
	add_symbol("_ftext", STB_GLOBAL, STT_NOTYPE, CODE + 0x100, 0);
	add_symbol("_start", STB_GLOBAL, STT_FUNC, CODE + 0x100, 0);
	add_symbol("table", STB_GLOBAL, STT_OBJECT, CODE + 0x180, 0x10);
	add_symbol("last", STB_GLOBAL, STT_FUNC, CODE + 0x200, 0);
	CHECK_TEXT(names(ASK(CODE + 1, CODE + 0x3f, CODE + 0x48, CODE + 0x104,
			     CODE + 0x184, CODE + 0x3ff, CODE + 0x400)),
		   "first first ? _start ? last ?");
	CHECK_EQUAL(answers[0].size, 0x40);
	CHECK_EQUAL(answers[3].size, 0x80);
}

static void mapping_symbols_are_never_names(void)
{
	static const char *const marks[] = { "$a",   "$t",	  "$d",
					     "$x",   "$x.7",	  "$t.0",
					     ".L12", "$xrv64i2p1" };

	begin_library(EM_ARM);
	for (unsigned i = 0; i < PSAMPLE_COUNT(marks); i++) {
		add_symbol(marks[i], STB_LOCAL, STT_NOTYPE, CODE, 0);
		add_symbol(marks[i], STB_LOCAL, STT_NOTYPE, CODE + 0x44, 0);
		add_symbol(marks[i], STB_LOCAL, STT_NOTYPE, CODE + 0x90, 0);
	}
	add_symbol("arm", STB_LOCAL, STT_FUNC, CODE + 0x40, 0);
	add_symbol("thumb", STB_GLOBAL, STT_FUNC, CODE + 0x81, 0x10);
	CHECK_TEXT(names(ASK(CODE, CODE + 0x48, CODE + 0x80, CODE + 0x90)),
		   "? arm thumb ?");
	CHECK_EQUAL(answers[2].start, CODE + 0x80);
}

static void the_best_known_alias_wins_in_any_order(void)
{
	static const char *const aliases[] = { "__GI___read", "__read",
					       "read64", "read@@V2", "get" };

	for (unsigned turn = 0; turn < 5; turn++) {
		begin_library(EM_AARCH64);
		for (unsigned i = turn; i < turn + 5; i++)
			add_symbol(aliases[i % 5],
				   i % 5 % 4 ? STB_GLOBAL : STB_LOCAL, STT_FUNC,
				   CODE, 8);
		CHECK_TEXT(names(ASK(CODE + 4)), "read");
	}
}

static void the_innermost_function_wins(void)
{
	begin_library(EM_MIPS);
	add_symbol("inner", STB_LOCAL, STT_FUNC, CODE + 0x20, 0x10);
	add_symbol("outer", STB_GLOBAL, STT_FUNC, CODE, 0x100);
	add_symbol("label", STB_LOCAL, STT_NOTYPE, CODE + 0x40, 0);
	CHECK_TEXT(names(ASK(CODE, CODE + 0x24, CODE + 0x24, CODE + 0x44)),
		   "outer inner inner outer");
}

static void long_names_are_cut(void)
{
	char name[2500] = { 0 };

	memset(name, 'n', sizeof(name) - 1);
	begin_library(EM_RISCV);
	add_symbol(name, STB_GLOBAL, STT_FUNC, CODE, 8);
	CHECK_EQUAL(strlen(names(ASK(CODE))), 2043);
}

static void segments_that_share_a_page_are_told_apart(void)
{
	begin(EM_X86_64);
	add_segment(PT_LOAD, PF_R, 0, 0, 0x660);
	add_segment(PT_LOAD, PF_R | PF_X, 0x660, 0x1660, 0x100);
	add_segment(PT_LOAD, PF_R | PF_W, 0x760, 0x2760, 0x100);
	CHECK_EQUAL(read_image(sizeof(image)), 0);
	CHECK_EQUAL(psample_elf_address(&elf, 0x670), 0x1670);
	CHECK(psample_elf_code(&elf, 0x175f) == psample_elf_text(&elf));
	CHECK(!psample_elf_code(&elf, 0x1760) && !psample_elf_code(&elf, 0x10));
}

static void code_is_found_after_many_segments_of_data(void)
{
	begin(EM_X86_64);
	for (unsigned i = 0; i < 12; i++)
		add_segment(PT_LOAD, i % 5 == 1 ? PF_X : PF_R, i * 0x100,
			    i * 0x1100, 0x100);
	CHECK_EQUAL(read_image(sizeof(image)), 0);
	CHECK_EQUAL(psample_elf_text(&elf)->address, 0x1100);
	CHECK_EQUAL(psample_elf_address(&elf, 0xb10), 0xbb10);
	CHECK(psample_elf_code(&elf, 0xbb10) && psample_elf_code(&elf, 0x6610));
}

static void the_build_id_is_the_gnu_note(void)
{
	begin_library(EM_X86_64);
	add_segment(PT_NOTE, PF_R, NOTE, BIAS + NOTE, 48);
	for (unsigned i = 0; i < 2; i++) {
		at = NOTE + 24 * i;
		put(4, 4);
		put(5, 4);
		put(NT_GNU_BUILD_ID, 4);
		memcpy(image + at, i ? "GNU\0right" : "Xen\0wrong", 10);
	}
	keep_seed(image, sizeof(image));
	CHECK_EQUAL(read_image(sizeof(image)), 0);
	CHECK_EQUAL(elf.build_id_size, 5);
	CHECK(!memcmp(elf.build_id, "right", 5));
}

static void the_checksum_covers_code_but_no_header(void)
{
	uint32_t checksum;

	begin_library(EM_MIPS);
	add_segment(PT_LOAD, PF_R | PF_W, TEXT_END, 0x20000, 0x100);
	read_image(sizeof(image));
	checksum = psample_elf_checksum(&elf);
	nr_segments--;
	add_segment(PT_LOAD, PF_R | PF_W, TEXT_END, 0x20000, 0x80);
	at = 24 + 2 * word;
	put(0, word);
	read_image(sizeof(image));
	CHECK_EQUAL(psample_elf_checksum(&elf), checksum);
	image[TEXT_END - 1] ^= 1;
	read_image(sizeof(image));
	CHECK(psample_elf_checksum(&elf) != checksum);
}

static void a_file_cut_anywhere_gives_its_name_or_none(void)
{
	begin_library(EM_ARM);
	add_symbol("whole", STB_GLOBAL, STT_FUNC, CODE, 8);
	for (size_t size = 0; size <= sizeof(image); size++) {
		CHECK_EQUAL(read_image(size),
			    size < 40 + 3 * word ? -ENOEXEC : 0);
		if (size >= 64)
			psample_symbols_find(&elf, ASK(CODE));
		else
			ASK(CODE);
		CHECK(!answers->name[0] || !strcmp(answers->name, "whole"));
	}
	CHECK_TEXT(answered(), "whole");
}

static void lack_of_memory_is_an_error(void)
{
	begin_library(EM_ARM);
	read_image(sizeof(image));
	memory.limit = 100;
	CHECK_EQUAL(psample_symbols_find(&elf, ASK(CODE)), -ENOMEM);
	memory.limit = 0;
}

static void (*each_test)(void);

static void in_every_form(void)
{
	for (word = 4; word <= 8; word += 4)
		for (big_endian = 0; big_endian < 2; big_endian++)
			each_test();
}

#define RUN_EACH(test)                                                         \
	(each_test = (test), check_run(in_every_form, #test, __FILE__))

int main(void)
{
	RUN_EACH(hidden_functions_take_no_neighbours_name);
	RUN_EACH(sizeless_symbols_reach_the_next_one_or_the_sections_end);
	RUN_EACH(mapping_symbols_are_never_names);
	RUN_EACH(the_best_known_alias_wins_in_any_order);
	RUN_EACH(the_innermost_function_wins);
	RUN_EACH(long_names_are_cut);
	RUN_EACH(segments_that_share_a_page_are_told_apart);
	RUN_EACH(code_is_found_after_many_segments_of_data);
	RUN_EACH(the_build_id_is_the_gnu_note);
	RUN_EACH(the_checksum_covers_code_but_no_header);
	RUN_EACH(a_file_cut_anywhere_gives_its_name_or_none);
	RUN_EACH(lack_of_memory_is_an_error);
	return check_failures != 0;
}
