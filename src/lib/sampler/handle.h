/* The handle behind the public API, and what the sampler's files share. */
#ifndef PSAMPLE_SAMPLER_HANDLE_H
#define PSAMPLE_SAMPLER_HANDLE_H

#include "../code/tasks.h"
#include "../kernel/source.h"
#include "../profile/output.h"
#include "../unwind/walk.h"

#define PSAMPLE_MILLISECOND UINT64_C(1000000)

/* Only the larger builds of the command have anything to feed a handle with. */
enum {
#if defined(PSAMPLE_IMPLEMENTED) || defined(BUILD_MINI)
	PSAMPLE_WITH_FEED = 0
#else
	PSAMPLE_WITH_FEED = 1
#endif
};

enum psample_phase {
	PSAMPLE_NEW,
	PSAMPLE_RUNNING,
	PSAMPLE_STOPPED,
	PSAMPLE_FINISHED
};

/* Which modules' symbols to read now, whatever that costs. */
enum psample_urgency {
	PSAMPLE_NAME_CHEAP,
	PSAMPLE_NAME_LIVE, /* all, but the kernel's only now and then */
	PSAMPLE_NAME_ALL
};

/* Times are nanoseconds on the monotonic clock. */
struct psample_capture {
	uint64_t date, epoch_start;
	uint64_t window; /* of a flight recording, or 0 */
	uint32_t epoch;	 /* from 1 */
	unsigned told_warnings;
	int write_error;
	struct psample_chunk *saved; /* the last that a save has taken */
	uint8_t epoch_begun, timeline, saving;
	uint8_t blocked; /* the write callback has not taken everything */
	char title[512], cpus[128];
	uint64_t written[PSAMPLE_NR_STATS]; /* the figures at the last slice */
	struct psample_writer writer;
	struct psample_output output;
};

struct psample_profile {
	struct psample_unwinder *unwinder;
	struct psample_trace trace;
	struct psample_frame *frames; /* the trace, for callbacks */
	struct psample_module *unknown, *incomplete, *kernel;
	struct psample_space *kernel_modules;
	uint8_t kernel_listed, kernel_hidden;
	uint32_t round; /* moves on whenever mappings may have been missed */
	uint32_t nr_slices, modules_kept;
	uint64_t lost_before; /* this slice */
	size_t eighth;	      /* of the memory that was free at first */
	struct psample_tasks tasks;
	struct psample_tree tree;
	struct psample_modules modules;
};

struct psample {
	struct psample_memory memory;
	struct psample_capture *capture; /* NULL if none is written */
	struct psample_table first_ids;	 /* against events attached twice */
	psample_sample_fn *on_sample;
	void *context;

	uint64_t lost_in_records;
	uint64_t idle_throttles;    /* of CPUs that had stopped their tick */
	int64_t user_ms, system_ms; /* by /proc, while it ran */
	int times_unknown;

	uint64_t origin, stopped_at, tick, next_tick;
	uint64_t slice_start, slice_end, slice_length;
	int64_t clock_offset; /* from the records' clock to ours */

	uint32_t pid;
	int epoll_fd, timer_fd, lock;
	enum psample_phase phase;
	unsigned nr_stops, nr_runners;
	uint8_t nested;	   /* the rings are drained while a slice is written */
	uint8_t provoking; /* the next records are of our own making */
	uint8_t fed;	   /* samples come from psample_feed() */

	/* Large members come last: short offsets make for less code. */
	struct psample_source source;
	uint64_t stats[PSAMPLE_NR_STATS];
	struct psample_profile profile;
	struct psample_log log;
};

/* open.c. A handle that is @fed opens no event; see feed.h. */
int psample_create(struct psample **handle, const struct psample_config *config,
		   int fed);

/* wait.c */
void psample_lock(const struct psample *ps);
int psample_unlock(const struct psample *ps, int result);
int psample_wait_open(struct psample *ps);
void psample_wait_close(struct psample *ps);
void psample_await(const struct psample *ps, int timeout_ms);
/* Makes the descriptor readable after that many nanoseconds; 0 means never. */
void psample_wake_in(const struct psample *ps, uint64_t delay);

/* drain.c: takes what is in the rings. The present stands still at a stop. */
void psample_drain(struct psample *ps);
uint64_t psample_present(const struct psample *ps);
void psample_settle_losses(struct psample *ps);

/* health.c */
void psample_check_health(struct psample *ps);
void psample_note_times(struct psample *ps, int sign);
void psample_explain(struct psample *ps);

/* track.c: keeps tasks and mappings in step with records and with /proc. */
void psample_synthesize(struct psample *ps);
void psample_track(struct psample *ps, const struct psample_record *record);
/* It is learnt if it is new; NULL without memory. */
struct psample_thread *psample_thread_of(struct psample *ps, uint32_t pid,
					 uint32_t tid);
void psample_read_maps(struct psample *ps, const struct psample_thread *thread);

/* stack.c: each fills in .trace, and returns -1 if no user stack was walked. */
int psample_trace_record(struct psample *ps,
			 const struct psample_thread *thread,
			 const struct psample_record *record);
int psample_trace_snapshot(struct psample *ps,
			   const struct psample_thread *thread, uint64_t pc,
			   const struct psample_snapshot *snapshot);
/* Tells @snapshot what kind of machine runs the code at @pc. */
void psample_identify(struct psample *ps, const struct psample_thread *thread,
		      uint64_t pc, struct psample_snapshot *snapshot);

/* kernel_code.c */
void psample_locate_kernel(struct psample *ps, uint64_t pc,
			   struct psample_place *place);

/* charge.c: the ID of the stack in .trace, and counting on such an ID. */
uint32_t psample_keep_trace(struct psample *ps);
void psample_load_trace(struct psample *ps, const struct psample_tree *tree,
			uint32_t stack);
/* Counts @sample, whose .comm and .frames it fills in for the callback. */
void psample_charge(struct psample *ps, struct psample_thread *thread,
		    uint32_t stack, struct psample_sample *sample);
void psample_show_trace(struct psample *ps, struct psample_sample *sample);

/* off_cpu.c */
void psample_find_sleepers(struct psample *ps, uint64_t now);
void psample_switched(struct psample *ps, const struct psample_record *record,
		      int cpu);
void psample_charge_waits(struct psample *ps, uint64_t until);

/* naming.c */
void psample_name_frames(struct psample *ps, struct psample_tree *tree,
			 enum psample_urgency urgency);
/* The name of the function around a frame or NULL, and where that starts. */
const char *psample_frame_name(const struct psample *ps,
			       struct psample_module *module, uint64_t address,
			       uint64_t *start);

/* epoch.c. The first returns whether it did anything, which moves the rings. */
int psample_keep_up(struct psample *ps, uint64_t time);
void psample_end_epoch(struct psample *ps, uint64_t time);

/* capture.c */
int psample_capture_open(struct psample *ps,
			 const struct psample_config *config);
void psample_capture_close(struct psample *ps);
void psample_begin_epoch(struct psample *ps);
void psample_define(struct psample *ps, struct psample_tree *tree,
		    enum psample_urgency urgency);
void psample_write_slice(struct psample *ps, struct psample_tree *tree,
			 uint64_t end, enum psample_urgency urgency);

/* deliver.c. Streaming returns 0, -EAGAIN or the write callback's error. */
int psample_stream(struct psample *ps);
void psample_trim_window(struct psample *ps);

static inline struct psample_capture *
psample_capturing(const struct psample *ps)
{
	return PSAMPLE_WITH_CAPTURE ? ps->capture : NULL;
}

static inline int psample_profiling(const struct psample *ps)
{
	return PSAMPLE_WITH_PROFILE && !ps->source.count_only;
}

static inline int psample_off_cpu(const struct psample *ps)
{
	return PSAMPLE_WITH_OFF_CPU && ps->source.off_cpu;
}

static inline int psample_is_fed(const struct psample *ps)
{
	return PSAMPLE_WITH_FEED && ps->fed;
}

static inline size_t psample_room(const struct psample *ps)
{
	return ps->memory.limit - ps->memory.used;
}

#endif
