/* The first sink: it keeps the public counts, and calls .on_sample. */
#ifndef PSAMPLE_PIPELINE_TALLY_H
#define PSAMPLE_PIPELINE_TALLY_H

#include "stage.h"

struct psample_tally {
	struct psample_stage stage;
	struct psample_counts counts;
	psample_sample_fn *on_sample;
	void *context;
	uint64_t throttled_at_work;
	uint32_t ring_size;
};

static inline int psample_is_waiting(enum psample_state state)
{
	return PSAMPLE_WITH_STACKS && state >= PSAMPLE_STATE_BLOCKED;
}

/* Shows @record to a callback. */
void psample_show(const struct psample_setup *setup,
		  const struct psample_record *record, psample_sample_fn *visit,
		  void *context);

int psample_tally_take(struct psample_stage *stage,
		       struct psample_record *record);

#endif
