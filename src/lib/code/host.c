/* What only the command asks of code; it is no part of psample.h. */
#include "lists.h"

int psample_elf_find_section(struct psample_elf *elf, const char *name,
			     struct psample_section *section)
{
	uint32_t i;

	for (i = 1; !psample_elf_section(elf, i, section); i++)
		if (!strcmp(section->name, name))
			return 0;
	return -ENOENT;
}

uint64_t psample_section_alignment(struct psample_elf *elf, uint32_t index)
{
	unsigned word = elf->word;
	struct psample_cursor cur = psample_elf_cursor(
		elf, elf->sections + (uint64_t)index * (16 + 6 * word),
		UINT64_MAX);

	psample_skip(&cur, 16 + 4 * word);
	return psample_get(&cur, word);
}

uint32_t psample_elf_checksum(struct psample_elf *elf)
{
	while (psample_elf_sum(elf))
		;
	return elf->checksum;
}

int psample_symbols_find(struct psample_elf *elf,
			 const struct psample_lookup *lookup)
{
	void *state = NULL;
	int more;

	while ((more = psample_symbols_step(elf, lookup, &state)) > 0)
		;
	return more;
}

int psample_jit_find(uint32_t pid, uint32_t uid,
		     const struct psample_lookup *lookup)
{
	void *state = NULL;
	int more;

	while ((more = psample_jit_step(pid, uid, lookup, &state)) > 0)
		;
	return more;
}
