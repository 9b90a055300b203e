/*
 * A source yields records, and each passes through a list of stages:
 *
 *	source -> books -> tracker -> walker -> tally -> profile -> capture
 *
 * A stage sees the records, its own structure and the run's setup, but never
 * the handle.
 */
#ifndef PSAMPLE_PIPELINE_STAGE_H
#define PSAMPLE_PIPELINE_STAGE_H

#include "../base/memory.h"
#include "../base/system.h"
#include "../kernel/event.h"
#include "record.h"

enum psample_scope {
	PSAMPLE_SELF,
	PSAMPLE_PROCESSES,
	PSAMPLE_THREADS,
	PSAMPLE_WHOLE_CPUS
};

/* What is measured, as it was settled with the kernel. */
struct psample_setup {
	struct psample_memory memory;
	struct psample_stage *stages;
	enum psample_scope scope;
	int cpu_wide; /* the events watch CPUs, whatever the target is */
	int stacks, off_cpu, count_only, on_exec;
	unsigned nr_cpus, nr_events;
	struct psample_array targets; /* of uint32_t: pids or tids */
	char *cpus;		      /* those that are sampled; NULL for all */
	uint64_t origin;	      /* the time of the first start */
	uint64_t slice_length;
	struct psample_log log;
	/* Those that were asked for, and after them the source's helpers. */
	struct psample_event events[PSAMPLE_MAX_EVENTS + PSAMPLE_MAX_HELPERS];
};

struct psample_source {
	/* Each returns at once. After a stop, next() gives what is left. */
	void (*start)(struct psample_source *source);
	void (*stop)(struct psample_source *source);
	/* Fills in a zeroed record; returns 0 when there is none for now. */
	int (*next)(struct psample_source *source,
		    struct psample_record *record);
	/* The kernel's own count of an event, on one CPU or with -1 on all. */
	struct psample_counter (*read)(struct psample_source *source,
				       unsigned event, int cpu);
	/* In a forked child it only closes descriptors, and frees nothing. */
	void (*close)(struct psample_source *source, int in_child);
	/* The @index'th descriptor that tells of new records, or -1. */
	int (*fd)(const struct psample_source *source, unsigned index);
	uint64_t drained_to; /* when next() gives 0, it has none before this */
#ifndef PSAMPLE_IN_HEADER
	uint64_t due; /* when it wants next() to be called, or 0 */
#endif
	uint32_t ring_size; /* in bytes; 0 if it has no rings */
};

/* Where a stage stands. Those of one rank stand in the order of adding. */
enum psample_rank {
	PSAMPLE_BEFORE_BOOKS,
	PSAMPLE_AT_BOOKS,
	PSAMPLE_AT_TRACKER = PSAMPLE_AT_BOOKS + 2,
	PSAMPLE_AT_WALKER = PSAMPLE_AT_TRACKER + 2,
	PSAMPLE_AT_TALLY = PSAMPLE_AT_WALKER + 2,
	PSAMPLE_AT_PROFILE = PSAMPLE_AT_TALLY + 2
};

/* Returns whether the record goes on to the next stage. */
typedef int psample_take_fn(struct psample_stage *stage,
			    struct psample_record *record);

/* It is the first member of the stage's own structure. */
struct psample_stage {
	struct psample_stage *next;
	struct psample_setup *setup;
	psample_take_fn *take;
	int rank;
};

/* Takes in @config. Returns 0, or an error that it has told of. */
int psample_set_up(struct psample_setup *setup,
		   const struct psample_config *config);

/* Whether @id is among its .targets. */
int psample_is_target(const struct psample_setup *setup, uint32_t id);

/* Adds a zeroed stage of @size bytes; or says why not, and returns NULL. */
void *psample_add_stage(struct psample_setup *setup, int rank,
			psample_take_fn *take, size_t size);

/* Passes @record through @stage, which may be NULL, and those after it. */
void psample_push(struct psample_stage *stage, struct psample_record *record);

/* Pushes a record that has only a type and a time. Returns its count. */
uint64_t psample_announce(struct psample_stage *stage,
			  enum psample_record_type type, uint64_t time);

#endif
