/* Two profiles, function by function. */
#ifndef DIFF_COMPARE_H
#define DIFF_COMPARE_H

#include "cli/read/profile.h"

enum side {
	OLD,
	NEW,
	NR_SIDES
};

/* What one side has of a function, or of a call in a tree. */
struct portion {
	uint64_t samples, weight;
	double squares; /* of its samples' weights, summed: its variance */
};

struct change {
	const char *name; /* without what differs from build to build */
	uint32_t kernel;
	/* The key ends here. */
	const char *module, *label;
	bool inlined; /* wherever it was seen */
	struct portion of[NR_SIDES];
	int64_t shift;		      /* of its share, in 1/100 of a percent */
	bool share_noise, time_noise; /* sampling alone could explain that */
	bool fails;
};

struct comparison {
	struct profile profiles[NR_SIDES]; /* selected, and not empty */
	bool per_second;
	bool by_total;	       /* a function's callees count as its own */
	bool counts_unsampled; /* into the total's cost; no filter is given */
	/* compare() fills in the rest. */
	struct change total;
	struct psample_table changes;
	uint32_t *change_ids[NR_SIDES]; /* by function ID */
	struct psample_array
		sorted; /* those with samples, largest shift first */
	double noise_limit;
};

void compare(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

/* Adds @samples of equal weight, which is @weight in all. */
void add_samples(struct portion *portion, uint64_t samples, uint64_t weight);

/* Sets its .shift, and whether it is noise. */
void judge(const struct comparison *comparison, struct change *change);

/* CPU time in nanoseconds, or events; in each second if .per_second is set. */
double cost(const struct comparison *comparison, const struct change *change,
	    enum side side);

#endif
