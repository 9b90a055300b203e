/*
 * What each thread did, and when: its waits, spans and samples in order. Times
 * are microseconds of the board's CLOCK_MONOTONIC.
 */
#ifndef STALLS_HISTORY_H
#define STALLS_HISTORY_H

#include "cli/read/extension.h"

/* Each list below is of items that start with one, and is in its order. */
struct extent {
	uint64_t start, end;
};

/* IDs are the profile's. */
struct wait {
	struct extent time;
	uint64_t ready; /* from here to its end, it waited for a CPU */
	uint32_t thread, stack;
	uint32_t waker, holder; /* threads, or 0 */
	uint8_t cause;		/* an enum psample_cause */
	bool preempted, unfinished;
};

struct span {
	struct extent time;
	uint32_t thread, name, depth;
	bool unfinished;
};

/* It stands for the sampling period that ends with it. */
struct sample {
	struct extent time;
	uint32_t thread, stack;
};

/* One thread, under whatever names it had. */
struct track {
	uint32_t pid, tid;
	/* The key ends here. */
	const char *comm; /* its last */
	struct extent life;
	struct psample_array waits, samples; /* neither overlap */
	struct psample_array spans;	     /* outer ones first */
};

struct history {
	struct profile *profile;
	struct psample_table tracks;
	struct psample_array covered; /* extents that slices were read for */
	struct psample_array lossy;   /* those of them that lost records */
	struct psample_array waits, spans, samples; /* of the present epoch */
	uint64_t run;
	bool several_runs, has_spans;
};

static inline uint64_t length_of(struct extent extent)
{
	return extent.end - extent.start;
}

/* Empty, and anywhere, if they do not meet. */
static inline struct extent overlap(struct extent a, struct extent b)
{
	uint64_t start = PSAMPLE_MAX(a.start, b.start);

	return (struct extent){ start,
				PSAMPLE_MAX(start, PSAMPLE_MIN(a.end, b.end)) };
}

/* The index of the first of @list's items that ends after @time. */
uint32_t first_after(const struct psample_array *list, size_t size,
		     uint64_t time);

/* Those items of a list without overlaps that meet @during. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they are a type and a new name. */
#define FOR_EACH_DURING(type, item, list, during)                              \
	for (const type *                                                      \
		     item##_all = (list)->count ? (list)->items : NULL,        \
		    *item = item##_all ?                                       \
				    item##_all + first_after(list,             \
							     sizeof(type),     \
							     (during).start) : \
				    NULL;                                      \
	     item && item < item##_all + (list)->count &&                      \
	     ((const struct extent *)item)->start < (during).end;              \
	     item++)
/* NOLINTEND(bugprone-macro-parentheses) */

void history_init(struct history *history, struct profile *profile);
void history_free(struct history *history);

/* These three are the calls of an extension that reads these kinds. */
#define HISTORY_KINDS "IBE"
void history_read(struct history *history, struct epoch *epoch,
		  struct chunk *chunk);
void history_count(struct history *history, const struct epoch *epoch,
		   const struct count *count);
void history_end_epoch(struct history *history, struct epoch *epoch);

/* Once all is read: orders each list, and joins what slices had cut. */
void history_settle(struct history *history);

/* NULL if nothing but its name is known of the profile's @thread. */
const struct track *track_of(const struct history *history, uint32_t thread);

/* Whether the capture has no gap during @time, and whether it lost records. */
bool is_covered(const struct history *history, struct extent time);
bool is_lossy(const struct history *history, struct extent time);

#endif
