/* The rest of a wait's or a span's record, whose time is the end. */
#ifndef PSAMPLE_PIPELINE_INTERVAL_H
#define PSAMPLE_PIPELINE_INTERVAL_H

#include "../capture/format.h"
#include "../profile/tree.h"

struct psample_interval {
	uint64_t start;
	uint64_t ready; /* from here on, it waited for a CPU */
	enum psample_cause cause;
	int unfinished; /* the rest of it comes in a later record */
	unsigned depth; /* of a span */
	/* Who woke it, and who had its CPU; a tid of 0 means nobody known. */
	struct psample_tree_thread waker, holder;
};

/* Says when a flight recording is worth saving. Times are nanoseconds. */
struct psample_trigger {
	uint64_t limit;	 /* 0 if there is none */
	uint64_t sequel; /* what follows an overrun is kept for this long */
	uint64_t due;	 /* 0 unless there has been one */
};

static inline void psample_judge_cycle(struct psample_trigger *trigger,
				       uint64_t start, uint64_t end)
{
	if (trigger->limit && end > start + trigger->limit && !trigger->due)
		trigger->due = end + trigger->sequel;
}

static inline int psample_trigger_fires(struct psample_trigger *trigger,
					uint64_t now)
{
	if (!trigger->due || now < trigger->due)
		return 0;
	trigger->due = 0;
	return 1;
}

#endif
