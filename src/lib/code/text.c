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
uint32_t psample_elf_checksum(struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);
	uint64_t strings_end =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at +
		psample_elf_dynamic(elf, PSAMPLE_DT_STRSZ);
	uint64_t at, end, middle;
	uint32_t crc = 0;
	size_t run;

	if (!text)
		return 0;
	end = text->offset + text->size;
	at = PSAMPLE_MAX(text->offset, elf->headers_end);
	if (at < strings_end && strings_end < end)
		at = strings_end;
	for (middle = at + PSAMPLE_CHECKSUM_BYTES; at < end; at += run) {
		const uint8_t *bytes;

		if (at == middle)
			at = PSAMPLE_MAX(at, end - PSAMPLE_CHECKSUM_BYTES);
		bytes = psample_file_peek(&elf->file, at, &run);
		if (!bytes)
			return 0;
		run = (size_t)PSAMPLE_MIN(run, end - at);
		if (at < middle)
			run = (size_t)PSAMPLE_MIN(run, middle - at);
		crc = psample_crc32(crc, bytes, run);
	}
	return crc;
}
