/* The source that takes its records from the kernel's perf events. */
#ifndef PSAMPLE_KERNEL_PERF_H
#define PSAMPLE_KERNEL_PERF_H

#include "../base/table.h"
#include "../pipeline/stage.h"
#include "ring.h"

/*
 * Event 0 also reports on tasks and mappings. On a thread or a CPU that it does
 * not watch, an idle clock with this index does that in its place.
 */
enum {
	PSAMPLE_TRACKING = PSAMPLE_MAX_EVENTS + PSAMPLE_MAX_HELPERS - 1
};

/* One event, opened on one thread and CPU. Its children share its ID. */
struct psample_descriptor {
	uint64_t id;
	struct psample_counter counter; /* as it was last read */
	uint64_t lost;
	int fd, cpu;
	unsigned event;
};

struct psample_perf {
	struct psample_source source;
	struct psample_setup *setup;
	long open_flags;
	int cgroup;	     /* a descriptor of the one to watch, or 0 */
	unsigned nr_helpers; /* events after those that were asked for */
	int in_pass, stopped, disabled;
	int may_race; /* a stage drops the duplicates */
	int raced;    /* some threads may have an event twice */
	struct psample_rings rings;
	struct psample_table descriptors;
	/* What all events ask for, of the things that this kernel has. */
	struct psample_perf_event_attr attr;
	uint64_t lost_in_records, lost_told;
	int64_t clock_offset; /* from the records' clock to ours */
};

static inline struct psample_descriptor *
psample_descriptor_at(const struct psample_perf *perf, uint32_t index)
{
	return (struct psample_descriptor *)psample_table_item(
		&perf->descriptors, index);
}

/* The system call. Returns a descriptor or a negative errno. */
int psample_perf_event_open(const struct psample_perf *perf,
			    const struct psample_perf_event_attr *attr, int tid,
			    int cpu);

uint32_t psample_perf_event_paranoid(void);

/* An idle clock that anyone may open, and that can share the events' rings. */
void psample_idle_attr(const struct psample_perf *perf,
		       struct psample_perf_event_attr *attr);
void psample_event_attr(const struct psample_perf *perf, unsigned index,
			struct psample_perf_event_attr *attr);

/* Adds to what all events ask for, if the kernel takes @attr. Says whether. */
int psample_perf_adopt(struct psample_perf *perf,
		       const struct psample_perf_event_attr *attr);

/* Makes @event cpu-clock, at about its rate and in its modes. */
void psample_use_clock(struct psample_event *event, struct psample_log *log);

/* Settles the features, the events and their rates with this kernel. */
int psample_perf_probe(struct psample_perf *perf);

/* Sets the setup's .nr_cpus, and checks its .cpus. */
int psample_perf_count_cpus(struct psample_perf *perf);

/* Gives each CPU a ring, of @pages unless that is 0. */
int psample_perf_map(struct psample_perf *perf, unsigned pages);

void psample_perf_unmap(struct psample_perf *perf, int in_child);

/*
 * Opens one event. A @tid of -1 means whatever runs, and a @cpu of -1 any CPU.
 */
int psample_attach_as(struct psample_perf *perf,
		      const struct psample_perf_event_attr *attr,
		      unsigned event, int tid, int cpu);

int psample_attach_cpu(struct psample_perf *perf, int tid, int cpu);
int psample_perf_attach(struct psample_perf *perf);
void psample_perf_detach(struct psample_perf *perf);

/* Probes the kernel, but does not yet map the rings or attach. */
int psample_perf_open(struct psample_perf *perf, struct psample_setup *setup);

void psample_descriptor_read(struct psample_descriptor *descriptor);

#endif
