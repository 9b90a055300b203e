/* Stages that keep perf events true on odd kernels and boards. */
#ifndef PSAMPLE_GUARDS_GUARDS_H
#define PSAMPLE_GUARDS_GUARDS_H

#include "../kernel/perf.h"
#include "books.h"

/* Drops the records of events that a thread has twice. */
void psample_guard_duplicates(struct psample_perf *perf);

/* Attaches again to CPUs that come back online. */
void psample_guard_hotplug(struct psample_perf *perf);

/* Keeps cpu-clock ready, to take over if event 0's PMU is silent on any CPU. */
void psample_guard_pmu(struct psample_perf *perf, struct psample_books *books);

#endif
