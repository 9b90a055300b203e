/* Where a function may begin: after code that ends, with no branch to it. */
#include "query.h"

/* The sweep; its three kinds of marks lie side by side in the search's map. */
enum {
	PSAMPLE_SHORT_SWEEP = 192,
	PSAMPLE_LONG_SWEEP = 1536,
	PSAMPLE_POOL_REACH = 4096,
	PSAMPLE_MARK_BRANCH = 16384,
	PSAMPLE_MARK_AFTER_END = 32768
};

/* Reads @reach bytes before @pc, and the loads of pools in @pool_reach. */
static uint32_t psample_sweep(struct psample_paths *search, uint32_t pc,
			      uint32_t reach, uint32_t pool_reach)
{
	uint32_t stride = psample_stride(&search->code, pc), at, back;
	uint32_t before = PSAMPLE_MIN((pc - search->code.start) & ~3u, reach);
	uint32_t from = pc - before, size = before + reach / 6;
	struct psample_step *step = &search->step;
	int ended = before < reach, slot = 0, conditional = 0;

	psample_paths_unmark_all(search);
	psample_paths_pools(search, from, pool_reach, before);
	for (at = from; at - from < size; at += step->size) {
		psample_step_at(&search->code, at, step);
		/* Only a literal can have been marked before it is reached. */
		if (at != pc && psample_paths_mark(search, at)) {
			step->size = (uint8_t)stride;
			continue;
		}
		psample_paths_literals(search, step);
		if (slot) {
			slot = 0;
			continue;
		}
		if (step->flow == PSAMPLE_PADDING)
			continue;
		if (ended && step->flow != PSAMPLE_TRAP)
			psample_paths_mark(search, at + PSAMPLE_MARK_AFTER_END);
		conditional |= step->condition != PSAMPLE_ALWAYS;
		if (conditional && step->flow == PSAMPLE_JUMP &&
		    step->target - from < size)
			psample_paths_mark(search,
					   step->target + PSAMPLE_MARK_BRANCH);
		ended = !conditional && step->flow >= PSAMPLE_CALL &&
			step->flow != PSAMPLE_SWITCH;
		slot = psample_is_delayed(step);
		conditional = step->it;
	}
	for (back = 0; back <= before; back += stride)
		if (psample_paths_mark(search,
				       pc - back + PSAMPLE_MARK_AFTER_END) &&
		    !psample_paths_mark(search,
					pc - back + PSAMPLE_MARK_BRANCH))
			return pc - back;
	return 0;
}

/* Most functions begin with their prologue, or just before it. */
uint32_t psample_last_entry(struct psample_paths *search, uint32_t pc)
{
	uint32_t entry = psample_sweep(search, pc, PSAMPLE_SHORT_SWEEP, 0);

	if (entry == pc)
		return entry;
	entry = psample_sweep(search, pc, PSAMPLE_SHORT_SWEEP,
			      PSAMPLE_POOL_REACH);
	if (entry && pc - entry <= PSAMPLE_SHORT_SWEEP / 8)
		return entry;
	return psample_sweep(search, pc, PSAMPLE_LONG_SWEEP,
			     PSAMPLE_POOL_REACH - PSAMPLE_LONG_SWEEP);
}
