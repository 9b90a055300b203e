/* Decodes the waits of an I chunk, and the spans of a B chunk. */
#ifndef READ_INTERVALS_H
#define READ_INTERVALS_H

#include "chunks.h"
#include "lib/capture/format.h"

/* Times are microseconds since the run started, and IDs are the epoch's. */
struct interval {
	uint32_t of[PSAMPLE_NR_INTERVAL_KEYS];
	uint64_t step, length, latency;
};

struct intervals {
	struct psample_cursor *cur;
	uint64_t end;  /* of the last one */
	uint32_t unit; /* of steps and lengths in the chunk */
	struct interval slots[PSAMPLE_INTERVAL_SLOTS];
};

void intervals_begin(struct intervals *intervals, struct psample_cursor *cur);

/* NULL at the end, or with the cursor failed if the chunk is malformed. */
const struct interval *next_interval(struct intervals *intervals);

#endif
