#ifndef READ_IDLE_H
#define READ_IDLE_H

#include "profile.h"

/* Moves the idle task's work from PSAMPLE_STATE_IDLE to PSAMPLE_STATE_KERNEL.
 */
void find_interrupt_work(struct profile *profile, struct psample_array *counts);

#endif
