/*
 * .eh_frame, its index, and .debug_frame.
 *
 * Seeds: make test T=unit/unwind_tables
 */
#include "../unit/scene.h"
#include "lib/unwind/fde.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct psample_fde_indexes indexes;
	const struct scene *scene = scene_from(data, size);
	struct psample_rule rule;
	struct psample_elf elf;
	struct psample_fde fde;

	if (!scene)
		return 0;
	elf = scene_elf(scene);
	for (unsigned address = TEXT; address < INDEX; address += 93) {
		if (!psample_find_fde(&indexes, &elf, address, &fde))
			continue;
		if (address - fde.start >= fde.size)
			abort();
		psample_cfi_rule(psample_arch_of(elf.machine), &fde, address, 0,
				 &rule);
	}
	return 0;
}
