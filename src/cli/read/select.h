#ifndef READ_SELECT_H
#define READ_SELECT_H

#include "profile.h"

/* Lists with commas, as on the command line; NULL or 0 lets everything by. */
struct filter {
	const char *comms, *modules, *functions; /* names */
	const char *pids, *tids, *cpus;		 /* numbers and ranges */
	unsigned states;			 /* 1 << each psample_state */
};

/*
 * Gives each frame its function, tells interrupts from idling, totals the
 * CPUs, and then drops the counts that @filter does not let by.
 */
void profile_select(struct profile *profile, const struct filter *filter);

/* Whether @list has the function, with or without its C++ parameters. */
bool lists_function(const char *list, const struct function *function);

#endif
