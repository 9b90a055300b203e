/*
 * Linkers differ in the size, order and section of their stubs, so none of that
 * is assumed. A stub's instructions tell which GOT slot it jumps through, and
 * that slot's relocation tells where to.
 */
#include "plt.h"
#include "../arch/arch.h"

enum {
	PSAMPLE_SHT_RELA = 4,
	PSAMPLE_SHT_REL = 9,
	PSAMPLE_DT_PLTRELSZ = 2,
	PSAMPLE_DT_RELA = 7,
	PSAMPLE_DT_REL = 17,
	PSAMPLE_DT_PLTREL = 20,
	PSAMPLE_DT_JMPREL = 23,
	PSAMPLE_LONGEST_STUB = 24
};

/* From the end, since the many relative relocations come first. */
static int psample_stub_search(struct psample_elf *elf,
			       struct psample_cursor table, int addends,
			       uint64_t slot, struct psample_stub *stub)
{
	unsigned word = elf->word, size = (addends ? 3 : 2) * word;
	size_t first = table.at, next = table.end;

	while (next - first >= size && !table.failed &&
	       (stub->bytes_left -= size) >= 0) {
		table.at = next -= size;
		if (psample_get(&table, word) != slot)
			continue;
		stub->symbol = (uint32_t)(psample_get(&table, word) >>
					  (word == 8 ? 32 : 8));
		if (!addends)
			table = psample_elf_at(elf, slot);
		stub->resolver = psample_get(&table, word);
		return 1;
	}
	return 0;
}

static struct psample_cursor psample_stub_table(struct psample_elf *elf,
						unsigned tag, unsigned size_tag)
{
	return psample_elf_cursor(elf, psample_elf_dynamic_at(elf, tag).at,
				  psample_elf_dynamic(elf, size_tag));
}

static int psample_stub_target(struct psample_elf *elf, uint64_t slot,
			       struct psample_stub *stub)
{
	struct psample_section section;
	struct psample_cursor table;
	uint32_t i = elf->nr_sections;

	if (!i) {
		uint64_t kind = psample_elf_dynamic(elf, PSAMPLE_DT_PLTREL);
		int addends = kind ? kind == PSAMPLE_DT_RELA : elf->word == 8;
		unsigned other = addends ? PSAMPLE_DT_RELA : PSAMPLE_DT_REL;

		table = psample_stub_table(elf, PSAMPLE_DT_JMPREL,
					   PSAMPLE_DT_PLTRELSZ);
		/* A function whose address is taken has an ordinary slot. */
		return psample_stub_search(elf, table, addends, slot, stub) ||
		       psample_stub_search(
			       elf, psample_stub_table(elf, other, other + 1),
			       addends, slot, stub);
	}
	while ((stub->bytes_left -= (int64_t)sizeof(section)) >= 0 &&
	       !psample_elf_section(elf, --i, &section)) {
		if (!(section.flags & PSAMPLE_SHF_ALLOC) ||
		    (section.type != PSAMPLE_SHT_RELA &&
		     section.type != PSAMPLE_SHT_REL))
			continue;
		table = psample_elf_cursor(elf, section.span.offset,
					   section.span.size);
		if (psample_stub_search(elf, table,
					section.type == PSAMPLE_SHT_RELA, slot,
					stub))
			return 1;
	}
	return 0;
}

struct psample_span psample_plt_span(struct psample_elf *elf)
{
	struct psample_span all = { 0, 0, elf->nr_sections ? 0 : UINT64_MAX };
	struct psample_section section;
	uint32_t i;

	for (i = 1; !psample_elf_section(elf, i, &section); i++) {
		if (strncmp(section.name, ".plt", 4) &&
		    strcmp(section.name, ".iplt"))
			continue;
		if (!all.size)
			all.address = section.span.address;
		all.size =
			section.span.address + section.span.size - all.address;
	}
	return all;
}

int psample_plt_find(struct psample_elf *elf, uint64_t address,
		     struct psample_stub *stub)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	unsigned back;

	/* The farthest start first, so that optional prefixes count. */
	for (back = PSAMPLE_LONGEST_STUB; arch && back; back -= 4) {
		uint64_t pc = (address & ~(uint64_t)3) + 4 - back, slot;
		struct psample_cursor code = psample_elf_at(elf, pc);
		uint64_t offset = code.at;

		code.big_endian &= !!(arch->traits & PSAMPLE_CODE_LIKE_DATA);
		slot = arch->methods.plt_slot(elf, &code, pc);
		stub->start = pc;
		stub->size = code.at - offset;
		if (slot && !code.failed && address - pc < stub->size)
			return psample_stub_target(
				elf, elf->word == 4 ? (uint32_t)slot : slot,
				stub);
	}
	return 0;
}
