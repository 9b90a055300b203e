/* A search of an ELF file's symbol tables, while it is under way. */
#ifndef PSAMPLE_CODE_SYMTAB_H
#define PSAMPLE_CODE_SYMTAB_H

#include "lookup.h"
#ifndef PSAMPLE_CORE
#include "plt.h"
#endif

enum {
	PSAMPLE_STT_OBJECT = 1,
	PSAMPLE_STT_FUNC,
	PSAMPLE_MAX_SYMBOL_TABLE = 256 << 20 /* bytes; a sparse file has any */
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
#ifndef PSAMPLE_CORE
	struct psample_symbol last; /* the highest in the gap */
	uint64_t first;		    /* the lowest start in the gap, or 0 */
#endif
};

struct psample_search {
	struct psample_elf *elf;
	const struct psample_lookup *lookup;
	struct psample_match *matches; /* one more than there are addresses */
	struct psample_symtab symtab, dynsym;
	struct psample_symtab table; /* what is left of the one being read */
	unsigned in_dynsym; /* 1 once that is .dynsym; 2 past its end */
	uint32_t reported;
	uint64_t overlaps_left;
	char *name; /* of PSAMPLE_MAX_NAME bytes */
#ifndef PSAMPLE_CORE
	struct psample_symbol below; /* the last before the next address */
	uint32_t above;		     /* the next gap up that has a symbol */
	int has_locals; /* so no function is missing from the tables */
	struct psample_span stubs;
	/* A second scan finds the name of a stub's resolver. */
	struct psample_stub stub;
	struct psample_lookup resolver;
	struct psample_match resolved[2];
#endif
};

/* Leaves off the version that .symtab may append, and room for "@plt". */
char *psample_symbol_name(struct psample_search *search, uint64_t offset);
uint32_t psample_symbol_rank(struct psample_search *search,
			     const struct psample_symbol *symbol);

/* Matches some more symbols to the addresses. Returns whether any are left. */
int psample_search_scan(struct psample_search *search);

#ifndef PSAMPLE_CORE
/*
 * Finds .dynsym without section headers. Gives the file offsets of the table
 * and its strings, and returns its size.
 */
uint64_t psample_find_dynsym(struct psample_elf *elf, uint64_t *offset,
			     uint64_t *strings);

/*
 * Notes a symbol in its gap between addresses, where it bounds those with no
 * size.
 */
void psample_search_bound(struct psample_search *search,
			  struct psample_symbol *symbol,
			  struct psample_match *match);

/*
 * Names each address in turn, if no symbol's size covers it. Returns whether it
 * lies in a stub, for which it may have begun a scan with another .lookup.
 */
int psample_search_between(struct psample_search *search, uint32_t index);

/* Names the stub once that scan has ended, and goes back to @lookup. */
void psample_search_resolved(struct psample_search *search,
			     const struct psample_lookup *lookup);
#endif

#endif
