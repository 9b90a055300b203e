#ifndef READ_SELECT_H
#define READ_SELECT_H

#include "profile.h"

/* Lists with commas, as on the command line; NULL or 0 lets everything by. */
struct filter {
	const char *comms, *modules, *functions; /* names */
	const char *pids, *tids, *cpus;		 /* numbers and ranges */
	unsigned states;			 /* 1 << each psample_state */
	const char *event; /* the one to choose; NULL takes the first */
	/* Functions are for people, not for programs that know their names. */
	bool for_people;
	bool full_names;  /* even so, their labels are not shortened */
	bool whole_names; /* a part of a name is not enough for .functions */
};

/*
 * Gives each frame its function, tells interrupts from idling, totals the CPUs,
 * and gives each event the counts that @filter lets by. Exits with a message if
 * it names an event that is not there, or an ambiguous function.
 */
void profile_select(struct profile *profile, const struct filter *filter);

/* Whether the filters on commands, processes and threads let it by. */
bool wants_thread(const struct filter *filter, const struct thread *thread);

#endif
