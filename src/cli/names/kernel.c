#include "kernel.h"

#include <elf.h>

#include "lib/base/format.h"

/* Beyond any module's code, in either word size. */
#define NOT_PLACED 0x80000000

uint64_t kernel_text_start(struct psample_elf *elf)
{
	struct psample_section symbols, strings;
	struct psample_cursor table;

	if (psample_elf_find_section(elf, ".symtab", &symbols) ||
	    psample_elf_section(elf, symbols.link, &strings))
		return 0;
	table = psample_elf_cursor(elf, symbols.span.offset, symbols.span.size);
	while (psample_more(&table)) {
		struct psample_cursor text = psample_elf_cursor(
			elf, strings.span.offset + psample_get(&table, 4), 8);
		uint64_t value;
		char name[8];

		psample_skip(&table, elf->word - 4u);
		value = psample_get(&table, elf->word);
		psample_skip(&table, 8);
		psample_get_string(&text, name, sizeof(name));
		if (!strcmp(name, "_stext"))
			return value;
	}
	return 0;
}

/* Whether one of a section's strings starts with @prefix; gives the rest. */
static bool find_string(struct psample_elf *elf, const char *section_name,
			const char *prefix, char *rest, size_t size)
{
	struct psample_section section;
	struct psample_cursor cur;
	size_t matched = 0;

	if (psample_elf_find_section(elf, section_name, &section) ||
	    section.type == SHT_NOBITS)
		return false;
	cur = psample_elf_cursor(elf, section.span.offset, section.span.size);
	while (prefix[matched] && psample_more(&cur)) {
		char letter = (char)psample_get(&cur, 1);

		matched = letter == prefix[matched] ? matched + 1 :
						      letter == prefix[0];
	}
	psample_get_string(&cur, rest, size);
	return !prefix[matched];
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/*
 * The loader packs the code that stays, in the file's order. It sizes the
 * sections for stubs as it sees fit, and on AArch64 realigns code around a
 * Cortex-A53 erratum, so what follows those cannot be placed.
 */
void kernel_module_place(struct psample_elf *elf, uint64_t *placement)
{
	struct psample_section section;
	uint64_t next = 0, align;
	char magic[256];
	bool unloads = !find_string(elf, ".modinfo", "vermagic=", magic,
				    sizeof(magic)) ||
		       strstr(magic, " mod_unload");

	for (uint32_t i = 1; !psample_elf_section(elf, i, &section); i++) {
		placement[i] = NOT_PLACED;
		if (~section.flags & (SHF_ALLOC | SHF_EXECINSTR) ||
		    starts_with(section.name, ".init") ||
		    (starts_with(section.name, ".exit") && !unloads))
			continue;
		if (!strcmp(section.name, ".plt") ||
		    (next && elf->machine == PSAMPLE_AARCH64))
			next = NOT_PLACED;
		align = psample_section_alignment(elf, i);
		if (align)
			next += -next & (align - 1);
		placement[i] = next;
		next += section.span.size;
	}
}

/* The kernel lists foo-bar.ko as foo_bar. */
bool is_named_after(const char *path, const char *module)
{
	const char *file = base_name(path);

	if (*module++ != '[')
		return false;
	while (*module && *module == (*file == '-' ? '_' : *file)) {
		module++;
		file++;
	}
	return !strcmp(module, "]") && starts_with(file, ".ko");
}

bool kernel_file_fits(struct psample_elf *elf, const char *path,
		      const struct module *module)
{
	const char *file = base_name(path);
	bool whole = module->kind == PSAMPLE_KIND_KERNEL;
	char prefix[128], rest[1];

	if (!module->release || whole == (elf->type == ET_REL) ||
	    !(whole ? starts_with(file, "vmlinux") :
		      is_named_after(file, module->path)))
		return false;
	psample_format(prefix, sizeof(prefix), "%s%s ",
		       whole ? "Linux version " : "vermagic=", module->release);
	return find_string(elf, whole ? ".rodata" : ".modinfo", prefix, rest,
			   sizeof(rest));
}
