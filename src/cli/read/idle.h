/* Tells the work of interrupts from idling, and from the tasks that it hit. */
#ifndef READ_IDLE_H
#define READ_IDLE_H

#include "profile.h"

/*
 * Moves the idle task's work from PSAMPLE_STATE_IDLE to PSAMPLE_STATE_KERNEL.
 * For the chosen event, it adds up the interrupts by CPU and by handler.
 */
void find_interrupt_work(struct profile *profile, const struct event *event);

/* Gives an interrupt's counts to "[irq]" or "[softirq]", not to its victim. */
void detach_interrupts(struct profile *profile, const struct event *event);

/* A capture without stacks has the kernel's callers only for those two. */
void drop_callers(struct profile *profile);

#endif
