/* Two profiles, function by function. */
#ifndef DIFF_COMPARE_H
#define DIFF_COMPARE_H

#include "cli/read/profile.h"

enum side {
	OLD,
	NEW,
	NR_SIDES
};

struct change {
	const char *name; /* without what differs from build to build */
	uint32_t kernel;
	/* The key ends here. */
	const char *module;
	uint64_t self[NR_SIDES];      /* samples */
	int64_t shift;		      /* of its share, in 1/100 of a percent */
	bool share_noise, time_noise; /* sampling alone could explain that */
	bool fails;
};

struct comparison {
	struct profile profiles[NR_SIDES]; /* selected, and not empty */
	bool per_second;
	/* compare() fills in the rest. */
	struct change total;
	struct psample_table changes; /* the largest shift first */
	double weights[NR_SIDES];     /* of a sample: nanoseconds or events */
};

void compare(struct comparison *comparison);

/* CPU time in nanoseconds, or events; in each second if .per_second is set. */
double cost(const struct comparison *comparison, const struct change *change,
	    enum side side);

#endif
