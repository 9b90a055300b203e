/* The one value that travels along the pipeline. */
#ifndef PSAMPLE_PIPELINE_RECORD_H
#define PSAMPLE_PIPELINE_RECORD_H

#include "../api.h"
#include "../base/mmap.h"

enum psample_record_type {
	/* What happened to the target, in time order. */
	PSAMPLE_RECORD_SAMPLE,
	PSAMPLE_RECORD_DUPLICATE, /* a sample by an event that is there twice */
	PSAMPLE_RECORD_MMAP,
	PSAMPLE_RECORD_COMM,
	PSAMPLE_RECORD_FORK,
	PSAMPLE_RECORD_EXIT,
	PSAMPLE_RECORD_SWITCH,
#ifndef PSAMPLE_CORE
	PSAMPLE_RECORD_CULPRIT, /* of .parent_tid's wait; see waits.h */
	PSAMPLE_RECORD_WAIT,	/* these two have an .interval */
	PSAMPLE_RECORD_SPAN,
#endif
	PSAMPLE_RECORD_DROPPED, /* .count spans */
	PSAMPLE_RECORD_THROTTLE,
	PSAMPLE_RECORD_LOST,	  /* .count records; with 0, perhaps some */
	PSAMPLE_RECORD_UNSAMPLED, /* .weight of .event, on .cpu or -1 */
	/* A thread in /proc: its state is .misc, and .count its mappings. */
	PSAMPLE_RECORD_FOUND,

	/* The course of the run. */
	PSAMPLE_RECORD_SCAN, /* learn the target from /proc; or else thread
			      * .tid, and with a .count its mappings */
	PSAMPLE_RECORD_START,
	PSAMPLE_RECORD_SLICE, /* one ends, as it does about once a second */
	PSAMPLE_RECORD_TICK,  /* as often, when the source has been drained */
	PSAMPLE_RECORD_WORK,  /* until the CPU time .time; set .count to the
			       * nanoseconds after which to be called again */
	PSAMPLE_RECORD_FLUSH, /* hold nothing back: the profile will be read */
	PSAMPLE_RECORD_RESET, /* empty the profile */
	PSAMPLE_RECORD_MARK,  /* mark the modules that are still in use */
	PSAMPLE_RECORD_STOP,
	PSAMPLE_RECORD_FINISH,
	PSAMPLE_RECORD_CLOSE /* free all but the stage itself */
};

/* What it points to lasts while it is passed on. Unused members are zero. */
struct psample_record {
	enum psample_record_type type;
	unsigned event; /* an index into the events */
	uint32_t pid, tid;
	int cpu;
	enum psample_state state;
	uint64_t time, ip;
	uint64_t count, weight; /* in samples, and in events or nanoseconds */
	const char *comm, *span;
	const struct psample_interval *interval;
	const struct psample_frame *frames; /* innermost first */
	unsigned depth;
	unsigned outcome; /* 1 + why the walk of its user stack ended, or 0 */
	uint32_t thread_id, stack_id; /* in the profile, once it is counted */

	uint32_t misc; /* as perf events give it */
	uint32_t parent_pid, parent_tid;
	struct psample_mmap mmap;
	int only_samples; /* were lost, if any: they are the largest records */

	/* From perf events: which one wrote it, and a sample's other fields. */
	uint64_t id;
	uint32_t writer, rest_size;
	const uint8_t *rest;
	const struct psample_raw_stack *stack; /* to be walked, or NULL */
};

#endif
