/*
 * .ARM.exidx and .ARM.extab.
 *
 * Seeds: make test T=unit/unwind_tables
 */
#include "lib/arch/arm/arm.h"
#include "../unit/scene.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct scene *scene = scene_from(data, size);
	struct psample_rule rule;
	struct psample_elf elf;

	if (!scene)
		return 0;
	elf = scene_elf(scene);
	for (unsigned address = TEXT; address < INDEX; address += 64)
		psample_exidx_rule(&elf, address, &rule);
	return 0;
}
