/* Where a thread's time went between two moments, and who is to blame. */
#ifndef STALLS_PARTS_H
#define STALLS_PARTS_H

#include "cli/views/calls.h"
#include "history.h"
#include "paths.h"

struct part {
	uint32_t activity; /* an enum activity */
	uint32_t path;
	uint32_t cause; /* an enum psample_cause; a task, if it had the CPU */
	uint32_t by;	/* with that cause, the profile's thread */
	/* The key ends here. */
	uint64_t time;
	uint32_t stack;	       /* of its longest stretch; 0 if it ran */
	struct extent longest; /* that stretch */
};

/* A chain of wakers is followed this far. */
enum {
	MAX_CHAIN = 6
};

/* Links after the first are what each culprit mostly did meanwhile. */
struct chain {
	unsigned length;
	struct part links[MAX_CHAIN];
};

/* The half of @wait with that activity, and its time within @during. */
struct part part_of_wait(struct paths *paths, const struct wait *wait,
			 enum activity activity, struct extent during);

/* Fills @parts, longest first. They add up to @time; the caller frees them. */
void find_parts(struct psample_table *parts, struct paths *paths,
		const struct track *track, struct extent time);

struct chain follow_part(const struct history *history, struct paths *paths,
			 const struct track *track, const struct part *part);

/* Such as "blocked in poll". */
const char *part_text(const struct paths *paths, const struct part *part);

/* Such as "woken by a timer" or "the CPU went to gzip (81)"; or NULL. */
const char *cause_text(struct profile *profile, const struct part *part);

#endif
