#include "stub.h"

#include <elf.h>

#include "bytes.h"
#include "cli/views/print.h"

enum {
	TEXT_SECTION = 1,
	SYMBOL_SECTION,
	STRING_SECTION,
	NR_SECTIONS
};

/* One string table serves sections and symbols. */
static const char section_names[] = "\0.text\0.symtab\0.strtab";

static void put_header(struct bytes *file, uint32_t machine, uint64_t sections)
{
	put_bytes(file, ELFMAG "\2\1\1", 7); /* 64 bits, little-endian */
	put_zeros(file, EI_NIDENT - 7);
	put_integer(file, ET_DYN, 2);
	put_integer(file, machine, 2);
	put_integer(file, EV_CURRENT, 4);
	put_integer(file, 0, 8); /* entry */
	put_integer(file, sizeof(Elf64_Ehdr), 8);
	put_integer(file, sections, 8);
	put_integer(file, 0, 4); /* flags */
	put_integer(file, sizeof(Elf64_Ehdr), 2);
	put_integer(file, sizeof(Elf64_Phdr), 2);
	put_integer(file, 1, 2);
	put_integer(file, sizeof(Elf64_Shdr), 2);
	put_integer(file, NR_SECTIONS, 2);
	put_integer(file, STRING_SECTION, 2);
}

static void put_segment(struct bytes *file, uint64_t size)
{
	put_integer(file, PT_LOAD, 4);
	put_integer(file, PF_R | PF_X, 4);
	put_zeros(file, 24); /* offset and addresses */
	put_integer(file, size, 8);
	put_integer(file, size, 8);
	put_integer(file, 4096, 8);
}

static void put_symbol(struct bytes *file, uint32_t name, uint64_t address)
{
	put_integer(file, name, 4);
	put_integer(file, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 2);
	put_integer(file, TEXT_SECTION, 2);
	put_integer(file, address, 8);
	put_integer(file, STUB_STEP, 8);
}

static void put_section(struct bytes *file, unsigned name, unsigned type,
			uint64_t start, uint64_t end)
{
	bool is_text = type == SHT_PROGBITS, is_symbols = type == SHT_SYMTAB;

	put_integer(file, name, 4);
	put_integer(file, type, 4);
	put_integer(file, is_text ? SHF_ALLOC | SHF_EXECINSTR : 0, 8);
	put_integer(file, is_text ? start : 0, 8);
	put_integer(file, start, 8);
	put_integer(file, end - start, 8);
	put_integer(file, is_symbols ? STRING_SECTION : 0, 4);
	put_integer(file, is_symbols, 4); /* the first that is not local */
	put_integer(file, is_symbols ? 8 : 1, 8);
	put_integer(file, is_symbols ? sizeof(Elf64_Sym) : 0, 8);
}

void write_stub(struct profile *profile, const char *path, uint32_t machine,
		const struct psample_array *functions)
{
	struct bytes file = { .profile = profile }, symbols = file,
		     names = file;
	uint64_t text_end =
		STUB_TEXT + (functions->count + 1) / 2 * 2 * STUB_STEP;
	uint64_t symbols_end, names_end;
	struct output out;

	put_bytes(&names, section_names, sizeof(section_names));
	put_zeros(&symbols, sizeof(Elf64_Sym));
	for (uint32_t i = 0; i < functions->count; i++) {
		uint32_t id = ((const uint32_t *)functions->items)[i];
		const char *name = function_at(profile, id)->name;

		put_symbol(&symbols, names.array.count,
			   STUB_TEXT + i * STUB_STEP);
		put_bytes(&names, name, strlen(name) + 1);
	}
	put_zeros(&names, -names.array.count % 8);
	symbols_end = text_end + symbols.array.count;
	names_end = symbols_end + names.array.count;

	put_header(&file, machine, names_end);
	put_segment(&file, text_end);
	put_zeros(&file, (size_t)text_end - file.array.count);
	move_bytes(&file, &symbols);
	move_bytes(&file, &names);
	put_zeros(&file, sizeof(Elf64_Shdr));
	put_section(&file, 1, SHT_PROGBITS, STUB_TEXT, text_end);
	put_section(&file, 7, SHT_SYMTAB, text_end, symbols_end);
	put_section(&file, 15, SHT_STRTAB, symbols_end, names_end);

	open_output(&out, path);
	flush_bytes(&file, &out);
	close_output(&out);
	free_bytes(&file);
	free_bytes(&symbols);
	free_bytes(&names);
}
