/* Names from an ELF file's symbol tables. */
#include "lookup.h"
#include "plt.h"

enum {
	PSAMPLE_SHT_SYMTAB = 2,
	PSAMPLE_SHT_DYNSYM = 11,
	PSAMPLE_DT_HASH = 4,
	PSAMPLE_DT_SYMTAB = 6,
	PSAMPLE_DT_GNU_HASH = 0x6ffffef5,
	PSAMPLE_STT_NOTYPE = 0,
	PSAMPLE_STT_OBJECT = 1,
	PSAMPLE_STT_FUNC = 2,
	PSAMPLE_STT_IFUNC = 10,
	PSAMPLE_MAX_SYMBOL_TABLE = 256 << 20, /* bytes; a sparse file has any */
	PSAMPLE_MAX_STUB_SEARCH = 512 << 20
};

struct psample_symtab {
	struct psample_cursor entries;
	uint64_t strings; /* a file offset */
};

struct psample_symbol {
	uint64_t start, name; /* the latter a file offset */
	uint32_t size;
	uint32_t rank; /* 0 if it names nothing */
	uint16_t section;
	uint8_t type, binding;
};

/* What is known of an address, and of the gap between it and the one below. */
struct psample_match {
	struct psample_symbol around; /* the innermost whose size covers it */
	struct psample_symbol last;   /* the highest in the gap */
	uint64_t first;		      /* the lowest start in the gap, or 0 */
};

struct psample_search {
	struct psample_elf *elf;
	const struct psample_lookup *lookup;
	struct psample_match *matches; /* one more than there are addresses */
	struct psample_symtab symtab, dynsym;
	uint64_t overlaps_left;
	uint32_t above; /* the next gap up that has a symbol */
	int has_locals; /* so no function is missing from the tables */
	char *name;	/* of PSAMPLE_MAX_NAME bytes */
};

static unsigned psample_symbol_size(const struct psample_elf *elf)
{
	return 8 + 2u * elf->word;
}

/* Leaves off the version that .symtab may append, and room for "@plt". */
static char *psample_symbol_name(struct psample_search *search, uint64_t offset)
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

static uint32_t psample_symbol_rank(struct psample_search *search,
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
	unsigned info;

	symbol->name = table->strings + psample_get(cur, 4);
	if (elf->word == 4) {
		symbol->start = psample_get(cur, 4);
		symbol->size = (uint32_t)psample_get(cur, 4);
	}
	info = (unsigned)psample_get(cur, 4);
	if (elf->word != 4) {
		symbol->start = psample_get(cur, 8);
		symbol->size = (uint32_t)psample_get(cur, 8);
	}
	symbol->section = (uint16_t)(elf->big_endian ? info : info >> 16);
	info = (uint8_t)(elf->big_endian ? info >> 24 : info);
	symbol->binding = (uint8_t)(info >> 4);
	symbol->type = info & 15;
	symbol->rank = 0;
	if (symbol->type == PSAMPLE_STT_IFUNC)
		symbol->type = PSAMPLE_STT_FUNC;
	if (elf->machine == PSAMPLE_ARM || elf->machine == PSAMPLE_MIPS)
		symbol->start &= ~(uint64_t)1;
	if (elf->placement && symbol->section < elf->nr_sections)
		symbol->start += elf->placement[symbol->section];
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

/* Notes a symbol in its gap, where it bounds those that have no size. */
static void psample_search_bound(struct psample_search *search,
				 struct psample_symbol *symbol,
				 struct psample_match *match)
{
	int lowest = !match->first || symbol->start < match->first;
	struct psample_symbol *last = &match->last;

	if (!lowest && symbol->start < last->start)
		return;
	if (!symbol->size && symbol->type != PSAMPLE_STT_OBJECT) {
		symbol->rank = psample_symbol_rank(search, symbol);
		if (!symbol->rank)
			return;
		/* A mere label, such as _ftext, yields to a function. */
		symbol->rank >>= symbol->type != PSAMPLE_STT_FUNC;
	}
	if (lowest)
		match->first = symbol->start;
	if (symbol->start > last->start ||
	    (symbol->start == last->start && !last->size &&
	     (symbol->size || symbol->rank > last->rank)))
		*last = *symbol;
}

static void psample_search_table(struct psample_search *search,
				 struct psample_symtab table)
{
	struct psample_symbol symbol;
	unsigned count = 0;

	while (psample_more(&table.entries)) {
		uint32_t index;

		psample_lookup_pause(search->lookup, &count);
		if (!psample_symbol_read(search->elf, &table, &symbol))
			continue;
		if (!search->has_locals && symbol.binding == PSAMPLE_LOCAL &&
		    symbol.type != PSAMPLE_STT_OBJECT)
			search->has_locals =
				psample_symbol_rank(search, &symbol) != 0;
		index = psample_lookup_index(search->lookup, symbol.start);
		if (symbol.type != PSAMPLE_STT_OBJECT)
			psample_search_cover(search, &symbol, index);
		psample_search_bound(search, &symbol, &search->matches[index]);
	}
}

/* Without section headers, only a hash table tells how many there are. */
static uint64_t psample_dynsym_count(struct psample_elf *elf)
{
	struct psample_cursor hash =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_HASH);
	uint64_t buckets, unhashed, last = 0;

	if (psample_get(&hash, 4))
		return psample_get(&hash, 4);
	hash = psample_elf_dynamic_at(elf, PSAMPLE_DT_GNU_HASH);
	hash.end = PSAMPLE_MIN(hash.end, hash.at + PSAMPLE_MAX_SYMBOL_TABLE);
	buckets = psample_get(&hash, 4);
	unhashed = psample_get(&hash, 4);
	psample_skip(&hash, psample_get(&hash, 4) * elf->word + 4);
	while (buckets-- && !hash.failed) {
		uint64_t chain = psample_get(&hash, 4);

		last = PSAMPLE_MAX(last, chain);
	}
	if (last < unhashed)
		return unhashed;
	psample_skip(&hash, (last - unhashed) * 4);
	while (!hash.failed && !(psample_get(&hash, 4) & 1))
		last++;
	return last + 1;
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
	if (!elf->nr_sections && type == PSAMPLE_SHT_DYNSYM) {
		offset = psample_elf_dynamic_at(elf, PSAMPLE_DT_SYMTAB).at;
		size = psample_dynsym_count(elf) * psample_symbol_size(elf);
		table.strings =
			psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at;
	}
	table.entries = psample_elf_cursor(
		elf, offset,
		PSAMPLE_MIN(size, (uint64_t)PSAMPLE_MAX_SYMBOL_TABLE));
	return table;
}

/* Fills in @matches, which are zero, for the addresses of @lookup. */
static void psample_search_run(struct psample_search *search,
			       const struct psample_lookup *lookup,
			       struct psample_match *matches)
{
	search->lookup = lookup;
	search->matches = matches;
	search->overlaps_left = (uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
	psample_search_table(search, search->symtab);
	psample_search_table(search, search->dynsym);
}

/* Where the name of a stub's target lies in the file, or 0. */
static uint64_t psample_stub_name(struct psample_search search,
				  struct psample_stub *stub)
{
	struct psample_lookup lookup = *search.lookup;
	struct psample_match matches[2];

	if (stub->symbol) {
		struct psample_cursor *entry = &search.dynsym.entries;
		uint64_t name;

		/* Imports may lie past those that the hash table counts. */
		entry->end = entry->at ? search.elf->file.size : 0;
		psample_skip(entry, (uint64_t)stub->symbol *
					    psample_symbol_size(search.elf));
		name = psample_get(entry, 4);
		return name ? search.dynsym.strings + name : 0;
	}
	stub->bytes_left -=
		(int64_t)(search.symtab.entries.end - search.symtab.entries.at +
			  search.dynsym.entries.end - search.dynsym.entries.at);
	lookup.addresses = &stub->resolver;
	lookup.count = 1;
	memset(matches, 0, sizeof(matches));
	psample_search_run(&search, &lookup, matches);
	return matches[0].around.name;
}

/*
 * A symbol with no size reaches to the next one, or to its section's end. Where
 * local symbols were stripped, that could take in any number of functions.
 */
static int psample_symbol_stretch(struct psample_search *search,
				  struct psample_symbol *symbol, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;
	uint64_t address = lookup->addresses[index], end;
	struct psample_section section;

	if (symbol->size || !symbol->rank || !search->has_locals ||
	    psample_elf_section(search->elf, symbol->section, &section) ||
	    !(section.flags & PSAMPLE_SHF_EXECUTE))
		return 0;
	end = section.span.address + section.span.size;
	while (search->above <= index ||
	       (search->above < lookup->count &&
		!search->matches[search->above].first))
		search->above++;
	if (search->matches[search->above].first)
		end = PSAMPLE_MIN(end, search->matches[search->above].first);
	symbol->size = (uint32_t)(end - symbol->start);
	return address < end && address - symbol->start < symbol->size;
}

static void psample_search_report(struct psample_search *search)
{
	const struct psample_lookup *lookup = search->lookup;
	struct psample_span stubs = psample_plt_span(search->elf);
	struct psample_symbol below, symbol;
	struct psample_stub stub;
	uint32_t i;

	memset(&below, 0, sizeof(below));
	stub.bytes_left = PSAMPLE_MAX_STUB_SEARCH;
	for (i = 0; i < lookup->count; i++) {
		const struct psample_match *match = &search->matches[i];
		uint64_t address = lookup->addresses[i], target;

		if (match->last.section)
			below = match->last;
		symbol = match->around;
		if (!symbol.rank && address - stubs.address < stubs.size &&
		    psample_plt_find(search->elf, address, &stub)) {
			target = psample_stub_name(*search, &stub);
			if (!target)
				continue;
			memcpy(strchr(psample_symbol_name(search, target), 0),
			       "@plt", 5);
			lookup->found(lookup->context, i, stub.start, stub.size,
				      search->name);
			continue;
		}
		if (!symbol.rank) {
			symbol = below;
			if (!psample_symbol_stretch(search, &symbol, i))
				continue;
		}
		lookup->found(lookup->context, i, symbol.start, symbol.size,
			      psample_symbol_name(search, symbol.name));
	}
}

int psample_symbols_find(struct psample_elf *elf,
			 const struct psample_lookup *lookup)
{
	size_t size =
		((size_t)lookup->count + 1) * sizeof(struct psample_match);
	struct psample_search search;
	struct psample_match *matches = (struct psample_match *)psample_alloc(
		lookup->memory, size + PSAMPLE_MAX_NAME);

	if (!matches)
		return -ENOMEM;
	search.elf = elf;
	search.name = (char *)matches + size;
	search.above = 0;
	search.has_locals = 0;
	search.symtab = psample_symtab_find(elf, PSAMPLE_SHT_SYMTAB);
	search.dynsym = psample_symtab_find(elf, PSAMPLE_SHT_DYNSYM);
	psample_search_run(&search, lookup, matches);
	psample_search_report(&search);
	psample_free(lookup->memory, matches);
	return 0;
}
