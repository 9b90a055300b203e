/* The vDSO, which is an ELF file that lies only in memory. */
#include "../base/system.h"
#include "module.h"

enum {
	PSAMPLE_AT_VDSO = 33,
	PSAMPLE_MAX_VDSO = 1 << 16
};

/* Our own vDSO, and its size, which ends with its section headers. */
static const uint8_t *psample_own_vdso(size_t *size)
{
	unsigned long vector[128] = { 0 }, *pair, sections;
	const uint8_t *image;
	uint16_t table[2];

	psample_read_file("/proc/self/auxv", (char *)vector,
			  sizeof(vector) - 2 * sizeof(long));
	for (pair = vector; pair[0] && pair[0] != PSAMPLE_AT_VDSO; pair += 2)
		;
	image = (const uint8_t *)pair[1];
	if (!pair[0] || !image)
		return NULL;
	memcpy(&sections, image + 24 + 2 * sizeof(long), sizeof(sections));
	memcpy(table, image + 34 + 3 * sizeof(long), sizeof(table));
	*size = sections + (size_t)table[0] * table[1];
	return image;
}

struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
				       uint32_t pid, uint64_t start,
				       uint64_t end)
{
	size_t size =
		(size_t)PSAMPLE_MIN(end - start, (uint64_t)PSAMPLE_MAX_VDSO);
	const uint8_t *image = NULL;
	struct psample_elf *elf;

	if ((start >> 32 != 0) == (sizeof(long) == 8))
		image = psample_own_vdso(&size);
	elf = (struct psample_elf *)psample_alloc(
		modules->memory, sizeof(*elf) + (image ? 0 : size));
	if (!elf)
		return NULL;
	if (!image) {
		image = (const uint8_t *)(elf + 1);
		size = psample_read_memory(pid, start, elf + 1, size);
	}
	psample_file_wrap(&elf->file, &modules->cache, image, size);
	if (!psample_elf_read(elf))
		return elf;
	psample_free(modules->memory, elf);
	return NULL;
}
