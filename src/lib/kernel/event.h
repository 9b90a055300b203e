/* Events, by the names that perf gives them. */
#ifndef PSAMPLE_KERNEL_EVENT_H
#define PSAMPLE_KERNEL_EVENT_H

#include "../base/log.h"
#include "perf.h"

struct psample_event {
	uint64_t config;
	uint32_t type;
	uint8_t no_user, no_kernel, precise;
	char name[96];
};

/* Gives the @index'th built-in event; returns 0 past the last. */
int psample_event_at(unsigned index, struct psample_event *event);

/* The folder of tracepoints, which is "" if tracefs cannot be read. */
const char *psample_tracepoints(void);

int psample_event_parse(struct psample_event *event, const char *name,
			struct psample_log *log);

static inline int psample_is_clock(const struct psample_event *event)
{
	return event->type == PSAMPLE_TYPE_SOFTWARE &&
	       event->config <= PSAMPLE_TASK_CLOCK;
}

static inline int psample_needs_pmu(const struct psample_event *event)
{
	return event->type != PSAMPLE_TYPE_SOFTWARE &&
	       event->type != PSAMPLE_TYPE_TRACEPOINT;
}

#endif
