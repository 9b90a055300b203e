/* Where an ELF file keeps its build ID, dynamic entries and unwind tables. */
#include "symtab.h"

enum {
	PSAMPLE_PT_DYNAMIC = 2,
	PSAMPLE_PT_INTERP = 3,
	PSAMPLE_PT_NOTE = 4,
	PSAMPLE_PT_EH_FRAME = 0x6474e550,
	PSAMPLE_PT_ARM_EXIDX = 0x70000001,
	PSAMPLE_SHT_NOTE = 7,
	PSAMPLE_SHT_NOBITS = 8,
	PSAMPLE_SHF_COMPRESSED = 0x800,
	PSAMPLE_DT_HASH = 4,
	PSAMPLE_DT_SYMTAB = 6,
	PSAMPLE_DT_GNU_HASH = 0x6ffffef5,
	PSAMPLE_NT_BUILD_ID = 3,
	PSAMPLE_MAX_NOTES = 256,
	PSAMPLE_MAX_DYNAMIC = 4096
};

uint8_t psample_find_build_id(struct psample_cursor *notes,
			      uint8_t id[PSAMPLE_MAX_BUILD_ID])
{
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_NOTES && psample_more(notes); i++) {
		uint32_t name_size = (uint32_t)psample_get(notes, 4);
		uint32_t size = (uint32_t)psample_get(notes, 4);
		uint32_t type = (uint32_t)psample_get(notes, 4);
		struct psample_cursor note = *notes;
		char name[4];

		psample_skip(notes, (uint64_t)name_size + size +
					    -name_size % 4 + -size % 4);
		if (type != PSAMPLE_NT_BUILD_ID || name_size != 4)
			continue;
		size = PSAMPLE_MIN(size, (uint32_t)PSAMPLE_MAX_BUILD_ID);
		psample_get_bytes(&note, name, 4);
		psample_get_bytes(&note, id, size);
		if (!note.failed && !memcmp(name, "GNU", 4))
			return (uint8_t)size;
	}
	return 0;
}

/* Takes the build ID from the notes in @span, unless it has one. */
static void psample_elf_read_notes(struct psample_elf *elf,
				   const struct psample_span *span)
{
	struct psample_cursor notes =
		psample_elf_cursor(elf, span->offset, span->size);

	if (!elf->build_id_size)
		elf->build_id_size =
			psample_find_build_id(&notes, elf->build_id);
}

void psample_elf_note_segment(struct psample_elf *elf, uint32_t type,
			      const struct psample_span *span)
{
	if (type == PSAMPLE_PT_DYNAMIC)
		elf->dynamic = *span;
	else if (type == PSAMPLE_PT_NOTE)
		psample_elf_read_notes(elf, span);
	else if (type == PSAMPLE_PT_INTERP)
		elf->interpreter = span->offset;
	else if (type == PSAMPLE_PT_EH_FRAME)
		elf->eh_frame_hdr = *span;
	else if (type == PSAMPLE_PT_ARM_EXIDX && elf->machine == PSAMPLE_ARM)
		elf->exidx = *span;
}

void psample_elf_read_sections(struct psample_elf *elf)
{
	struct psample_section section;
	uint32_t i;

	if (psample_elf_section(elf, elf->names_index, &section)) {
		elf->nr_sections = 0;
		return;
	}
	elf->section_names = section.span.offset;
	for (i = 1; !psample_elf_section(elf, i, &section); i++) {
		if (section.type == PSAMPLE_SHT_NOBITS ||
		    section.flags & PSAMPLE_SHF_COMPRESSED)
			continue;
		if (section.type == PSAMPLE_SHT_NOTE)
			psample_elf_read_notes(elf, &section.span);
		else if (!strcmp(section.name, ".eh_frame"))
			elf->eh_frame = section.span;
		else if (!strcmp(section.name, ".debug_frame"))
			elf->debug_frame = section.span;
	}
}

struct psample_cursor psample_elf_at(struct psample_elf *elf, uint64_t address)
{
	const struct psample_span *load;

	for (load = elf->loads; load < elf->loads + elf->nr_loads; load++) {
		uint64_t within = address - load->address;

		if (within < load->size)
			return psample_elf_cursor(elf, load->offset + within,
						  load->size - within);
	}
	return psample_elf_cursor(elf, UINT64_MAX, 0);
}

uint64_t psample_elf_dynamic(struct psample_elf *elf, uint64_t tag)
{
	struct psample_cursor cur =
		psample_elf_cursor(elf, elf->dynamic.offset, elf->dynamic.size);
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_DYNAMIC; i++) {
		uint64_t found = psample_get(&cur, elf->word);
		uint64_t value = psample_get(&cur, elf->word);

		if (!found)
			break;
		if (found == tag)
			return value;
	}
	return 0;
}

struct psample_cursor psample_elf_dynamic_at(struct psample_elf *elf,
					     uint64_t tag)
{
	uint64_t address = psample_elf_dynamic(elf, tag);

	return psample_elf_at(elf, address ? address : UINT64_MAX);
}

/* Without section headers, only a hash table tells how many there are. */
static uint32_t psample_dynsym_count(struct psample_elf *elf)
{
	struct psample_cursor hash =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_HASH);
	uint32_t buckets, unhashed, last = 0;

	if (psample_get(&hash, 4))
		return (uint32_t)psample_get(&hash, 4);
	hash = psample_elf_dynamic_at(elf, PSAMPLE_DT_GNU_HASH);
	hash.end = PSAMPLE_MIN(hash.end, hash.at + PSAMPLE_MAX_SYMBOL_TABLE);
	buckets = (uint32_t)psample_get(&hash, 4);
	unhashed = (uint32_t)psample_get(&hash, 4);
	psample_skip(&hash, psample_get(&hash, 4) * elf->word + 4);
	while (buckets-- && !hash.failed) {
		uint32_t chain = (uint32_t)psample_get(&hash, 4);

		last = PSAMPLE_MAX(last, chain);
	}
	if (last < unhashed)
		return unhashed;
	psample_skip(&hash, (uint64_t)(last - unhashed) * 4);
	while (!hash.failed && !(psample_get(&hash, 4) & 1))
		last++;
	return last + 1;
}

uint64_t psample_find_dynsym(struct psample_elf *elf, uint64_t *offset,
			     uint64_t *strings)
{
	*offset = psample_elf_dynamic_at(elf, PSAMPLE_DT_SYMTAB).at;
	*strings = psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at;
	return (uint64_t)psample_dynsym_count(elf) * (8 + 2u * elf->word);
}
