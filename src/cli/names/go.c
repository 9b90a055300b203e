#include "go.h"

#include <stdbool.h>

/* The table's first word, by the release that brought its layout. */
#define GO_1_2 0xfffffffb
#define GO_1_16 0xfffffffa
#define GO_1_18 0xfffffff0
#define GO_1_20 0xfffffff1

enum {
	MODULEDATA_TEXT = 22, /* the word of runtime.moduledata that has it */
	MAX_TRIES = 16,
	MAX_GO_NAME = 2048
};

struct pclntab {
	struct psample_elf *elf;
	uint64_t count;
	uint64_t text; /* what the functions' addresses count from */
	/* Virtual addresses. */
	uint64_t index;	  /* pairs of a start and a record, then the end */
	uint64_t records; /* each has a start again, and then its name */
	uint64_t names;
	unsigned field; /* bytes in a start, and in a record's offset */
};

static uint64_t read_at(struct psample_elf *elf, uint64_t address,
			unsigned size)
{
	struct psample_cursor cur = psample_elf_at(elf, address);

	return psample_get(&cur, size);
}

/* The first aligned word from @from on that is @value under @mask; or 0. */
static uint64_t find_word(struct psample_elf *elf, uint64_t from, unsigned size,
			  uint64_t mask, uint64_t value)
{
	for (unsigned i = 0; i < elf->nr_loads; i++) {
		uint64_t address = PSAMPLE_MAX(from, elf->loads[i].address);
		struct psample_cursor cur;

		address += -address & (size - 1);
		if (address - elf->loads[i].address >= elf->loads[i].size)
			continue;
		for (cur = psample_elf_at(elf, address); psample_more(&cur);
		     address += size)
			if ((psample_get(&cur, size) & mask) == value)
				return address;
	}
	return 0;
}

/* lld leaves a pointer 0, for a relocation: its address, a type, its value. */
static uint64_t pointer_at(struct psample_elf *elf, uint64_t address)
{
	unsigned word = elf->word;
	uint64_t value = read_at(elf, address, word), relocation;

	if (value)
		return value;
	relocation = find_word(elf, 0, word, UINT64_MAX, address);
	return relocation ?
		       read_at(elf, relocation + 2 * (uint64_t)word, word) :
		       0;
}

/* Since Go 1.26 only the moduledata has it, after pointers to the table. */
static uint64_t find_text(const struct pclntab *table, uint64_t header)
{
	struct psample_elf *elf = table->elf;
	uint64_t word = elf->word, at = 0;

	for (unsigned tries = 0; tries < MAX_TRIES; tries++) {
		uint64_t module;

		at = find_word(elf, at + word, elf->word, UINT64_MAX, header);
		if (!at)
			break;
		module = read_at(elf, at + word, elf->word) == table->names ?
				 at :
				 read_at(elf, at - 2 * word, elf->word);
		if (pointer_at(elf, module + word) == table->names)
			return pointer_at(elf, module + MODULEDATA_TEXT * word);
	}
	return 0;
}

static uint64_t start_of(const struct pclntab *table, uint64_t function)
{
	return table->text + read_at(table->elf,
				     table->index + function * 2 * table->field,
				     table->field);
}

static bool read_header(struct pclntab *table, uint64_t header)
{
	struct psample_elf *elf = table->elf;
	struct psample_cursor cur = psample_elf_at(elf, header);
	uint64_t magic = psample_get(&cur, 4), padding = psample_get(&cur, 2);
	bool is_relative = magic == GO_1_18 || magic == GO_1_20;
	unsigned word = elf->word;

	psample_skip(&cur, 1);
	if (padding || psample_get(&cur, 1) != word ||
	    (!is_relative && magic != GO_1_16 && magic != GO_1_2))
		return false;
	table->count = psample_get(&cur, word);
	table->field = is_relative ? 4 : word;
	table->text = 0;
	table->records = table->names = header;
	table->index = header + 8 + word;
	if (magic != GO_1_2) {
		psample_skip(&cur, word);
		if (is_relative)
			table->text = psample_get(&cur, word);
		table->names += psample_get(&cur, word);
		psample_skip(&cur, 3 * (uint64_t)word);
		table->records += psample_get(&cur, word);
		table->index = table->records;
	}
	return table->count && table->count < elf->file.size &&
	       start_of(table, 0) < start_of(table, table->count);
}

static bool has_section(struct psample_elf *elf, const char *name)
{
	struct psample_section section;

	return !psample_elf_find_section(elf, name, &section);
}

/* It has no section after sstrip, nor in some position-independent files. */
static uint64_t find_header(struct pclntab *table)
{
	struct psample_elf *elf = table->elf;
	struct psample_section section;
	uint64_t at = 0;

	if (!psample_elf_find_section(elf, ".gopclntab", &section))
		at = section.span.address - 4;
	else if (elf->nr_sections && !has_section(elf, ".noptrdata"))
		return 0;
	do
		at = find_word(elf, at + 4, 4, GO_1_18, GO_1_18);
	while (at && !read_header(table, at));
	return at;
}

/* The last function that starts at or before @address, or else the first. */
static uint64_t function_near(const struct pclntab *table, uint64_t address)
{
	uint64_t low = 0, high = table->count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (start_of(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static bool read_name(const struct pclntab *table, uint64_t function,
		      char *name)
{
	struct psample_elf *elf = table->elf;
	unsigned field = table->field;
	uint64_t record =
		table->records +
		read_at(elf, table->index + (2 * function + 1) * field, field);
	struct psample_cursor cur = psample_elf_at(
		elf, table->names + read_at(elf, record + field, 4));

	return table->text + read_at(elf, record, field) ==
		       start_of(table, function) &&
	       psample_get_string(&cur, name, MAX_GO_NAME);
}

void go_symbols_find(struct psample_elf *elf,
		     const struct psample_lookup *lookup)
{
	struct pclntab table = { .elf = elf };
	uint64_t header = find_header(&table);
	char name[MAX_GO_NAME];

	if (header && !start_of(&table, 0))
		table.text = find_text(&table, header);
	if (!header || !start_of(&table, 0))
		return;
	for (uint32_t i = 0; i < lookup->count; i++) {
		uint64_t function = function_near(&table, lookup->addresses[i]);
		uint64_t start = start_of(&table, function);
		uint64_t size = start_of(&table, function + 1) - start;

		if (lookup->addresses[i] - start < size &&
		    read_name(&table, function, name))
			lookup->found(lookup->context, i, start, size, name);
	}
}
