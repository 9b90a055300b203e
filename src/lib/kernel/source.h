/* One event, attached to its target: where records and counts come from. */
#ifndef PSAMPLE_KERNEL_SOURCE_H
#define PSAMPLE_KERNEL_SOURCE_H

#include "../api.h"
#include "../base/memory.h"
#include "event.h"
#include "ring.h"

enum {
	/* So as not to keep step with firmware's 1 ms and 10 ms loops. */
	PSAMPLE_DEFAULT_HZ = 997
};

/* What older kernels lack. */
enum psample_feature {
	PSAMPLE_HAS_SNAPSHOT = 1,      /* 3.7 to 5.12, by architecture */
	PSAMPLE_HAS_CLOEXEC = 2,       /* 3.14 */
	PSAMPLE_HAS_MMAP2 = 4,	       /* 3.16 */
	PSAMPLE_HAS_CLOCK = 8,	       /* 4.1 */
	PSAMPLE_HAS_SWITCHES = 16,     /* 4.3 */
	PSAMPLE_HAS_BUILD_ID = 32,     /* 5.12 */
	PSAMPLE_HAS_ONLY_THREADS = 64, /* 5.13 */
	PSAMPLE_HAS_LOST = 128,	       /* 6.0 */
	PSAMPLE_HAS_ALL = 255
};

enum psample_duty {
	PSAMPLE_DUTY_MAIN,
	PSAMPLE_DUTY_SWITCHES, /* a sample of period 1 at each switch */
	PSAMPLE_DUTY_STANDBY   /* cpu-clock, in case the PMU stays silent */
};

enum psample_scope {
	PSAMPLE_SELF,
	PSAMPLE_PROCESSES,
	PSAMPLE_THREADS,
	PSAMPLE_WHOLE_CPUS
};

struct psample_descriptor {
	int fd; /* -1 while its CPU is offline */
	uint16_t ring, duty;
	uint32_t enabled; /* the low bits of its time, at the last look */
};

struct psample_totals {
	struct psample_counter counter;
	uint64_t lost;
};

struct psample_source {
	struct psample_memory *memory;
	struct psample_log *log;
	uint64_t period;    /* 0 if the kernel varies it */
	unsigned frequency; /* 0 if a period was asked for */
	unsigned features;
	uint32_t stack_bytes;
	enum psample_scope scope;
	uint8_t stacks, off_cpu, count_only, on_exec;
	uint8_t on_standby; /* cpu-clock has taken over */
	uint8_t raced;	    /* some threads may have the event twice */
	struct psample_array targets;	  /* of uint32_t: pids or tids */
	struct psample_array descriptors; /* of struct psample_descriptor */
	struct psample_rings rings;	  /* unmapped, if it only counts */
	struct psample_totals closed;	  /* of descriptors that are gone */
	unsigned nr_cpus;		  /* in the machine */
	struct psample_event event;
};

/* probe.c: settles the event, its rate and its fields with this kernel. */
int psample_source_choose(struct psample_source *source,
			  const struct psample_config *config);
void psample_source_use_clock(struct psample_source *source);

/* attr.c. Opening returns a descriptor or a negative errno. */
void psample_source_attr(const struct psample_source *source,
			 enum psample_duty duty, struct psample_attr *attr);
void psample_plain_attr(const struct psample_source *source,
			struct psample_attr *attr);
int psample_perf_open(const struct psample_source *source,
		      struct psample_attr *attr, int tid, int cpu);
long psample_paranoia(void);

/* cpus.c: lists the CPUs, and gives each a ring within the memory's limit. */
int psample_source_cpus(struct psample_source *source, const char *list);
int psample_source_map(struct psample_source *source, unsigned pages);
void psample_source_unmap(struct psample_source *source);

/* attach.c */
int psample_source_target(struct psample_source *source,
			  const struct psample_config *config);
int psample_source_attach(struct psample_source *source);
int psample_source_open(struct psample_source *source, enum psample_duty duty,
			int tid, const struct psample_ring *ring);

/* source.c */
int psample_out_of_files(const struct psample_source *source);
void psample_source_enable(struct psample_source *source, int on);
struct psample_totals psample_source_read(const struct psample_source *source);

/* Attaches again to CPUs that were offline. */
void psample_source_revive(struct psample_source *source);

/* Makes an old kernel write the count of lost records that it holds back. */
void psample_source_provoke(struct psample_source *source);

/* Closes the events, and leaves the rings. */
void psample_source_detach(struct psample_source *source);

#endif
