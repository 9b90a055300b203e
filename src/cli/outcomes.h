/* The words for a stack that stopped short, the same in every command. */
#ifndef CLI_OUTCOMES_H
#define CLI_OUTCOMES_H

#include "lib/unwind/outcome.h"

/*
 * The cause, to follow "12% of stacks stop short: ". It names no remedy, since
 * that depends on how the capture was made.
 */
const char *outcome_text(enum psample_outcome outcome);

/* Its member in the JSON. */
const char *outcome_name(enum psample_outcome outcome);

#endif
