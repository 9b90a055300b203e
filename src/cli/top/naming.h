/* Learns the names for each of top's screens, at a bearable cost. */
#ifndef TOP_NAMING_H
#define TOP_NAMING_H

#include "cli/cli.h"
#include "lib/handle.h"

struct naming {
	struct psample_profile *profile;
	uint64_t rests_until; /* the kernel's names were read lately */
	uint64_t began;	      /* their reading, in CPU time; or 0 */
};

/*
 * Learns the names in programs, and asks for the kernel's if they are due. The
 * profile covers @interval nanoseconds.
 */
void begin_naming(struct naming *naming, uint64_t interval);

/* Reads those until now_ms() is @until_ms. Returns whether it has them all. */
bool go_on_naming(struct naming *naming, uint64_t until_ms);

#endif
