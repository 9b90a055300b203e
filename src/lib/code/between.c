/* Names for code between sized symbols: PLT stubs, and symbols with no size. */
#include "plt.h"
#include "symtab.h"

enum {
	PSAMPLE_MAX_STUB_SEARCH = 512 << 20 /* bytes */
};

void psample_search_bound(struct psample_search *search,
			  struct psample_symbol *symbol,
			  struct psample_match *match)
{
	int lowest = !match->first || symbol->start < match->first;
	struct psample_symbol *last = &match->last;

	if (!search->has_locals && symbol->binding == PSAMPLE_LOCAL &&
	    symbol->type != PSAMPLE_STT_OBJECT)
		search->has_locals = psample_symbol_rank(search, symbol) != 0;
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

/* Names the last address after the string at @target in the file, unless 0. */
static void psample_report_stub(struct psample_search *search, uint64_t target)
{
	const struct psample_lookup *lookup = search->lookup;

	if (!target)
		return;
	memcpy(strchr(psample_symbol_name(search, target), 0), "@plt", 5);
	lookup->found(lookup->context, search->reported - 1, search->stub.start,
		      search->stub.size, search->name);
}

static void psample_name_import(struct psample_search *search)
{
	struct psample_cursor entry = search->dynsym.entries;
	uint64_t name;

	/* Imports may lie past those that the hash table counts. */
	entry.end = entry.at ? search->elf->file.size : 0;
	psample_skip(&entry, (uint64_t)search->stub.symbol *
				     (8 + 2u * search->elf->word));
	name = psample_get(&entry, 4);
	psample_report_stub(search, name ? search->dynsym.strings + name : 0);
}

static void psample_seek_resolver(struct psample_search *search)
{
	search->stub.bytes_left -= (int64_t)(search->symtab.entries.end -
					     search->symtab.entries.at +
					     search->dynsym.entries.end -
					     search->dynsym.entries.at);
	search->resolver.addresses = &search->stub.resolver;
	search->resolver.count = 1;
	memset(search->resolved, 0, sizeof(search->resolved));
	search->lookup = &search->resolver;
	search->matches = search->resolved;
	search->overlaps_left = PSAMPLE_MAX_OVERLAP;
	search->table = search->symtab;
	search->in_dynsym = 0;
}

void psample_search_resolved(struct psample_search *search,
			     const struct psample_lookup *lookup)
{
	search->lookup = lookup;
	search->matches = (struct psample_match *)(search + 1);
	psample_report_stub(search, search->resolved[0].around.name);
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

int psample_search_between(struct psample_search *search, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;
	const struct psample_match *match = &search->matches[index];
	uint64_t address = lookup->addresses[index];
	struct psample_symbol symbol;

	if (!index) {
		search->stubs = psample_plt_span(search->elf);
		search->stub.bytes_left = PSAMPLE_MAX_STUB_SEARCH;
	}
	if (match->last.section)
		search->below = match->last;
	symbol = search->below;
	if (match->around.rank)
		return 0;
	if (address - search->stubs.address < search->stubs.size &&
	    psample_plt_find(search->elf, address, &search->stub)) {
		if (search->stub.symbol)
			psample_name_import(search);
		else
			psample_seek_resolver(search);
		return 1;
	}
	if (psample_symbol_stretch(search, &symbol, index))
		lookup->found(lookup->context, index, symbol.start, symbol.size,
			      psample_symbol_name(search, symbol.name));
	return 0;
}
