/* Events, by the names that perf gives them. */
#ifndef PSAMPLE_KERNEL_EVENT_H
#define PSAMPLE_KERNEL_EVENT_H

#include "../base/log.h"
#include "abi.h"

enum {
	PSAMPLE_MAX_HELPERS = 7,
	PSAMPLE_MAX_STACK_COPY = 65528,
	/* So as not to keep step with firmware's 1 ms and 10 ms loops. */
	PSAMPLE_DEFAULT_HZ = 997
};

struct psample_event {
	uint64_t config;
	uint64_t period;    /* 0 if the kernel varies it */
	uint32_t frequency; /* 0 if a period was asked for */
	uint32_t type;
	uint8_t exclude_user, exclude_kernel, precise_ip;
	uint8_t dormant; /* it is opened but not started, to replace event 0 */
	char name[96];
};

/* Gives the @index'th built-in event; returns 0 past the last. */
int psample_event_at(unsigned index, struct psample_event *event);

/* The folder of tracepoints, which is "" if tracefs cannot be read. */
const char *psample_tracepoints(void);

/* Reads one event of a list, and moves *@list to the comma or the end. */
int psample_event_parse(struct psample_event *event, const char **list,
			struct psample_log *log);

static inline int psample_is_dormant(const struct psample_event *event)
{
	return PSAMPLE_WHOLE && event->dormant;
}

static inline int psample_is_clock(const struct psample_event *event)
{
	return event->type == PSAMPLE_PERF_TYPE_SOFTWARE &&
	       event->config <= PSAMPLE_PERF_COUNT_SW_TASK_CLOCK;
}

static inline int psample_needs_pmu(const struct psample_event *event)
{
	return event->type != PSAMPLE_PERF_TYPE_SOFTWARE &&
	       event->type != PSAMPLE_PERF_TYPE_TRACEPOINT;
}

#endif
