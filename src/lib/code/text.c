/* The executable segments of an ELF file, and their checksum. */
#include "elf.h"

enum {
	PSAMPLE_DT_STRSZ = 10,
	PSAMPLE_CHECKSUM_BYTES = 128 << 10 /* at each end of the code */
};

const struct psample_span *psample_elf_code(const struct psample_elf *elf,
					    uint64_t address)
{
	unsigned i;

	for (i = 0; i < elf->nr_loads; i++)
		if (elf->executable >> i & 1 &&
		    address - elf->loads[i].address < elf->loads[i].size)
			return &elf->loads[i];
	return NULL;
}

/*
 * Leaves out what packaging rewrites: strip the file's header, sstrip those of
 * the segments, and patchelf the library path among the dynamic strings.
 */
int psample_elf_sum(struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);
	uint64_t start, at, end, strings_end, middle;
	const uint8_t *bytes;
	size_t run;

	if (!text || elf->summed == UINT32_MAX)
		return 0;
	strings_end = psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at +
		      psample_elf_dynamic(elf, PSAMPLE_DT_STRSZ);
	end = text->offset + text->size;
	start = PSAMPLE_MAX(text->offset, elf->headers_end);
	if (start < strings_end && strings_end < end)
		start = strings_end;
	at = start + elf->summed;
	middle = start + PSAMPLE_CHECKSUM_BYTES;
	if (at < middle)
		end = PSAMPLE_MIN(end, middle);
	else if (end > middle + PSAMPLE_CHECKSUM_BYTES)
		at += end - PSAMPLE_CHECKSUM_BYTES - middle;
	bytes = at < end ? psample_file_peek(&elf->file, (size_t)at, &run) :
			   NULL;
	if (!bytes) {
		elf->checksum = at < end ? 0 : elf->checksum;
		elf->summed = UINT32_MAX;
		return 0;
	}
	run = (size_t)PSAMPLE_MIN(run, end - at);
	elf->checksum = psample_crc32(elf->checksum, bytes, run);
	elf->summed += (uint32_t)run;
	return 1;
}
