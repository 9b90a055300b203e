#include "elf.h"

enum {
	PSAMPLE_PT_LOAD = 1,
	PSAMPLE_PF_EXECUTE = 1
};

struct psample_cursor psample_elf_cursor(struct psample_elf *elf,
					 uint64_t offset, uint64_t size)
{
	struct psample_cursor cur = psample_cursor_over(NULL, 0);
	size_t end = elf->file.size;

	cur.file = &elf->file;
	cur.big_endian = elf->big_endian;
	cur.failed = offset > end;
	if (!cur.failed) {
		cur.at = (size_t)offset;
		cur.end = cur.at + (size_t)PSAMPLE_MIN(size, end - cur.at);
	}
	return cur;
}

const struct psample_span *psample_elf_text(const struct psample_elf *elf)
{
	unsigned i;

	for (i = 0; i < elf->nr_loads; i++)
		if (elf->executable >> i & 1)
			return &elf->loads[i];
	return NULL;
}

uint64_t psample_elf_address(const struct psample_elf *elf, uint64_t offset)
{
	const struct psample_span *load, *found = NULL;

	/* Segments can share a page, so the mapping alone cannot choose one. */
	for (load = elf->loads; load < elf->loads + elf->nr_loads; load++)
		if (offset - load->offset < load->size)
			found = load;
	found = found ? found : psample_elf_text(elf);
	return found ? offset - found->offset + found->address : offset;
}

int psample_elf_section(struct psample_elf *elf, uint32_t index,
			struct psample_section *section)
{
	unsigned word = elf->word, size = 16 + 6 * word;
	struct psample_cursor cur = psample_elf_cursor(
		elf, elf->sections + (uint64_t)index * size, size);
	uint8_t bytes[64];
	const uint8_t *words = bytes + 8;
	int big = elf->big_endian;

	psample_get_bytes(&cur, bytes, size);
	section->type = (uint32_t)psample_decode(bytes + 4, 4, big);
	section->span.offset = psample_decode(words + 2 * word, word, big);
	section->span.size = psample_decode(words + 3 * word, word, big);
	section->link = (uint32_t)psample_decode(words + 4 * word, 4, big);
	if (cur.failed || index >= elf->nr_sections)
		return -ENOENT;
#ifndef PSAMPLE_CORE
	section->flags = (uint32_t)psample_decode(words, word, big);
	section->span.address = psample_decode(words + word, word, big);
	cur = psample_elf_cursor(
		elf, elf->section_names + psample_decode(bytes, 4, big),
		UINT64_MAX);
	psample_get_string(&cur, section->name, sizeof(section->name));
#endif
#ifndef PSAMPLE_IN_HEADER
	if (elf->placement)
		section->span.address = elf->placement[index];
#endif
	return 0;
}

static void psample_elf_add_load(struct psample_elf *elf,
				 const struct psample_span *span,
				 unsigned executable)
{
	unsigned i = elf->nr_loads;

	if (i < PSAMPLE_MAX_LOADS) {
		elf->nr_loads++;
	} else {
		/* With no room left, code takes the place of the last data. */
		while (i && elf->executable >> --i & 1)
			;
		if (!executable || !i)
			return;
	}
	elf->executable |= (uint8_t)(executable << i);
	elf->loads[i] = *span;
}

static void psample_elf_read_segment(struct psample_elf *elf,
				     struct psample_cursor *cur)
{
	uint32_t type = (uint32_t)psample_get(cur, 4);
	uint64_t flags = elf->word == 8 ? psample_get(cur, 4) : 0;
	struct psample_span span;

	span.offset = psample_get(cur, elf->word);
	span.address = psample_get(cur, elf->word);
	psample_get(cur, elf->word); /* its physical address */
	span.size = psample_get(cur, elf->word);
	psample_get(cur, elf->word); /* its size in memory */
	if (elf->word == 4)
		flags = psample_get(cur, 4);
	psample_get(cur, elf->word); /* its alignment */
	if (cur->failed)
		return;
	if (type == PSAMPLE_PT_LOAD)
		psample_elf_add_load(elf, &span, flags & PSAMPLE_PF_EXECUTE);
#ifndef PSAMPLE_CORE
	else
		psample_elf_note_segment(elf, type, &span);
#endif
}

int psample_elf_read(struct psample_elf *elf)
{
	struct psample_cursor cur;
	uint32_t nr_segments;
	uint64_t segments;
	uint8_t ident[16];

	memset(&elf->word, 0,
	       sizeof(*elf) - offsetof(struct psample_elf, word));
	cur = psample_elf_cursor(elf, 0, UINT64_MAX);
	psample_get_bytes(&cur, ident, sizeof(ident));
	if (memcmp(ident, "\177ELF", 4) || ident[4] < 1 || ident[4] > 2)
		return -ENOEXEC;
	elf->word = (uint8_t)(4 * ident[4]);
	cur.big_endian = elf->big_endian = ident[5] == 2;
	elf->type = (uint16_t)psample_get(&cur, 2);
	elf->machine = (uint16_t)psample_get(&cur, 2);
	psample_get(&cur, 4); /* the version */
	elf->entry = psample_get(&cur, elf->word);
	segments = psample_get(&cur, elf->word);
	elf->sections = psample_get(&cur, elf->word);
	elf->flags = (uint32_t)psample_get(&cur, 4);
	psample_get(&cur, 4); /* the sizes of this header and a segment's */
	nr_segments = (uint32_t)psample_get(&cur, 2);
	psample_get(&cur, 2); /* the size of a section's header */
	elf->nr_sections = (uint32_t)psample_get(&cur, 2);
	elf->names_index = (uint16_t)psample_get(&cur, 2);
	if (cur.failed)
		return -ENOEXEC;

	cur = psample_elf_cursor(elf, segments, UINT64_MAX);
	while (nr_segments-- && !cur.failed)
		psample_elf_read_segment(elf, &cur);
#ifndef PSAMPLE_CORE
	elf->headers_end = cur.at;
	psample_elf_read_sections(elf);
#endif
	return 0;
}
