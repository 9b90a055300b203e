/* Names from an ELF file's symbol tables. */
#include "symtab.h"

enum {
	PSAMPLE_SHT_SYMTAB = 2,
	PSAMPLE_SHT_DYNSYM = 11,
	PSAMPLE_STT_IFUNC = 10,
	PSAMPLE_NAME_EFFORT = 4 /* in symbols whose names are left unread */
};

char *psample_symbol_name(struct psample_search *search, uint64_t offset)
{
	struct psample_cursor cur =
		psample_elf_cursor(search->elf, offset, UINT64_MAX);
	char *version;

	psample_get_string(&cur, search->name, PSAMPLE_MAX_NAME - 4);
	version = strchr(search->name, '@');
	if (version)
		*version = '\0';
	return search->name;
}

uint32_t psample_symbol_rank(struct psample_search *search,
			     const struct psample_symbol *symbol)
{
	return psample_name_rank(psample_symbol_name(search, symbol->name),
				 symbol->binding > PSAMPLE_WEAK ?
					 PSAMPLE_GLOBAL :
					 (enum psample_binding)symbol->binding);
}

/* Returns whether it is code or data that this file defines. */
static int psample_symbol_read(struct psample_elf *elf,
			       struct psample_symtab *table,
			       struct psample_symbol *symbol)
{
	struct psample_cursor *cur = &table->entries;
	unsigned word = elf->word, info;
	uint8_t bytes[24];
	const uint8_t *kind = bytes + (word == 4 ? 12 : 4);
	int big = elf->big_endian;

	psample_get_bytes(cur, bytes, 8 + 2 * word);
	symbol->name = table->strings + psample_decode(bytes, 4, big);
	symbol->start = psample_decode(bytes + word, word, big);
	symbol->size = (uint32_t)psample_decode(bytes + 2 * word, word, big);
	symbol->section = (uint16_t)(kind[3 - big] << 8 | kind[2 + big]);
	info = kind[0];
	symbol->binding = (uint8_t)(info >> 4);
	symbol->type = info & 15;
	symbol->rank = 0;
	if (symbol->type == PSAMPLE_STT_IFUNC)
		symbol->type = PSAMPLE_STT_FUNC;
	if (elf->machine == PSAMPLE_ARM || elf->machine == PSAMPLE_MIPS)
		symbol->start &= ~(uint64_t)1;
#ifndef PSAMPLE_IN_HEADER
	if (elf->placement && symbol->section < elf->nr_sections)
		symbol->start += elf->placement[symbol->section];
#endif
	return !cur->failed && symbol->section && symbol->section < 0xff00 &&
	       symbol->type <= PSAMPLE_STT_FUNC;
}

/* Offers a symbol to the addresses that it covers, from the @index-th up. */
static void psample_search_cover(struct psample_search *search,
				 struct psample_symbol *symbol, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;

	for (; index < lookup->count && search->overlaps_left &&
	       lookup->addresses[index] - symbol->start < symbol->size;
	     index++) {
		struct psample_symbol *best = &search->matches[index].around;

		search->overlaps_left--;
		if (!symbol->rank)
			symbol->rank = psample_symbol_rank(search, symbol);
		if (symbol->rank && (symbol->start == best->start ?
					     symbol->rank > best->rank :
					     symbol->start > best->start))
			*best = *symbol;
	}
}

int psample_search_scan(struct psample_search *search)
{
	struct psample_symbol symbol;
	int left = PSAMPLE_SYMBOLS_PER_STEP * PSAMPLE_NAME_EFFORT;

	if (!psample_more(&search->table.entries) && !search->in_dynsym++)
		search->table = search->dynsym;
	while (left-- > 0 && psample_more(&search->table.entries)) {
		uint32_t index;

		if (!psample_symbol_read(search->elf, &search->table, &symbol))
			continue;
		index = psample_lookup_index(search->lookup, symbol.start);
		if (symbol.type != PSAMPLE_STT_OBJECT)
			psample_search_cover(search, &symbol, index);
#ifndef PSAMPLE_CORE
		psample_search_bound(search, &symbol, &search->matches[index]);
#endif
		left -= symbol.rank ? PSAMPLE_NAME_EFFORT : 0;
	}
	return search->in_dynsym < 2;
}

/* The first table of that type; empty if there is none. */
static struct psample_symtab psample_symtab_find(struct psample_elf *elf,
						 uint32_t type)
{
	struct psample_section section, strings;
	uint64_t offset = 0, size = 0;
	struct psample_symtab table;
	uint32_t i;

	table.strings = 0;
	for (i = 1; !size && !psample_elf_section(elf, i, &section); i++) {
		if (section.type != type ||
		    psample_elf_section(elf, section.link, &strings))
			continue;
		offset = section.span.offset;
		size = section.span.size;
		table.strings = strings.span.offset;
	}
#ifndef PSAMPLE_CORE
	if (!elf->nr_sections && type == PSAMPLE_SHT_DYNSYM)
		size = psample_find_dynsym(elf, &offset, &table.strings);
#endif
	table.entries = psample_elf_cursor(
		elf, offset,
		PSAMPLE_MIN(size, (uint64_t)PSAMPLE_MAX_SYMBOL_TABLE));
	return table;
}

/* Reports some addresses. It stops at a stub, which takes a search. */
static void psample_search_report(struct psample_search *search)
{
	const struct psample_lookup *lookup = search->lookup;
	unsigned left = PSAMPLE_NAMES_PER_STEP;

	while (left-- && search->reported < lookup->count) {
		uint32_t index = search->reported++;
		const struct psample_symbol *symbol =
			&search->matches[index].around;

		if (symbol->rank)
			lookup->found(lookup->context, index, symbol->start,
				      symbol->size,
				      psample_symbol_name(search,
							  symbol->name));
#ifndef PSAMPLE_CORE
		if (psample_search_between(search, index))
			break;
#endif
	}
}

int psample_symbols_step(struct psample_elf *elf,
			 const struct psample_lookup *lookup, void **state)
{
	struct psample_search *search = (struct psample_search *)*state;
	size_t size = ((size_t)lookup->count + 1) * sizeof(*search->matches);

	if (!search) {
		*state =
			psample_alloc(lookup->memory, sizeof(*search) + size +
							      PSAMPLE_MAX_NAME);
		search = (struct psample_search *)*state;
		if (!search)
			return -ENOMEM;
		search->elf = elf;
		search->lookup = lookup;
		search->matches = (struct psample_match *)(search + 1);
		search->name = (char *)search->matches + size;
		search->overlaps_left =
			(uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
		search->table = search->symtab =
			psample_symtab_find(elf, PSAMPLE_SHT_SYMTAB);
		search->dynsym = psample_symtab_find(elf, PSAMPLE_SHT_DYNSYM);
	}
	if (search->in_dynsym < 2) {
		psample_search_scan(search);
#ifndef PSAMPLE_CORE
	} else if (search->lookup != lookup) {
		psample_search_resolved(search, lookup);
#endif
	} else if (search->reported < lookup->count) {
		psample_search_report(search);
	} else {
		psample_free(lookup->memory, search);
		return 0;
	}
	return 1;
}
