/*
 * The tracker follows tasks and their mappings, by records and from /proc. It
 * gives each sample its thread's name and its innermost frame.
 */
#ifndef PSAMPLE_PIPELINE_TRACKER_H
#define PSAMPLE_PIPELINE_TRACKER_H

#include "../code/tasks.h"
#include "stage.h"

struct psample_tracker {
	struct psample_stage stage;
	struct psample_module *unknown, *kernel;
	uint64_t lost_at;  /* when records were last lost */
	uint64_t doubt_at; /* when they last may have been */
	uint32_t nr_exits, nr_slices, modules_kept;
	struct psample_frame frame;
	struct psample_tasks tasks;
	struct psample_modules modules;
};

/* NULL if it fails. */
struct psample_tracker *psample_add_tracker(struct psample_setup *setup);

/* What @process had mapped at @pc at the time of @record; NULL if not known. */
const struct psample_mapping *
psample_code_at(struct psample_tracker *tracker,
		const struct psample_process *process,
		const struct psample_record *record, uint64_t pc);

/* Where @pc lies in the module of @mapping. */
uint64_t psample_address_in(const struct psample_mapping *mapping, uint64_t pc);

/* Follows a mapping by a process that is known. */
void psample_track_mmap(struct psample_tracker *tracker,
			const struct psample_record *record);

/*
 * Asks /proc for the mappings of @record's process, and returns their number.
 * Those that may have been others a moment ago only hold from now on, unless
 * @at_rest says that no record or sample is older than this call.
 */
unsigned psample_read_maps(struct psample_tracker *tracker,
			   const struct psample_record *record, int at_rest);

/* Like psample_thread_new(), but it keeps memory in reserve, and warns. */
struct psample_thread *psample_track_thread(struct psample_tracker *tracker,
					    uint32_t pid, uint32_t tid,
					    const char *comm);

/* One that no record has told of is looked up in /proc; NULL without memory. */
struct psample_thread *psample_thread_of(struct psample_tracker *tracker,
					 uint32_t pid, uint32_t tid);

#ifndef PSAMPLE_CORE
/* Once their number has doubled, frees the modules that are no longer used. */
void psample_sweep_modules(struct psample_tracker *tracker);
#endif

/* Learns the threads and mappings of the target from /proc. */
void psample_scan_target(struct psample_tracker *tracker);

#endif
