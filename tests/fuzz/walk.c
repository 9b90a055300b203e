/*
 * Whole walks: any registers and stack, over any code and tables.
 *
 * Seeds: make test T=unit/unwind_walk
 */
#include "../unit/scene.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct scene *scene = scene_from(data, size);
	struct psample_trace trace;
	uint64_t chain[8];

	if (!scene)
		return 0;
	scene_walk(scene, NULL, 0, &trace);
	/* Every caller lies in code. */
	for (unsigned i = 1; i < trace.depth; i++)
		if (!trace.places[i].path)
			abort();
	memcpy(chain, scene->stack, sizeof(chain));
	if (trace.depth)
		chain[0] = trace.places[0].pc;
	scene_walk(scene, chain, PSAMPLE_COUNT(chain), &trace);
	return 0;
}
