/*
 * The sink that writes the profile out as a capture. At the end of a slice it
 * freezes the slice's counts. Two jobs then take bounded steps: one writes
 * what is new and the counts, and one learns and writes names.
 */
#ifndef PSAMPLE_CAPTURE_CAPTURE_H
#define PSAMPLE_CAPTURE_CAPTURE_H

#include "../pipeline/drain.h"
#include "../profile/profile.h"
#include "output.h"

enum {
	PSAMPLE_RUN = 256 /* of counts that are sorted together */
};

/* In the capture, each ID is one higher than here: the first is "[other]". */

struct psample_epoch_module {
	struct psample_module *module;
	uint32_t unnamed;     /* the last of its frames that wait for a name */
	uint64_t rests_until; /* its symbols were read lately */
};

struct psample_epoch_frame {
	uint64_t address;
	uint32_t module;
	uint32_t unnamed; /* the one before it in its module's list */
};

struct psample_epoch_function {
	uint64_t start;
	uint32_t module, has_name;
	uint32_t size, told_size;
};

struct psample_jit_frame {
	uint64_t address;
	struct psample_module *module;
};

/* What the capture has been told since its last header. */
struct psample_epoch {
	uint32_t number, last_module;
	int begun;
	uint32_t threads, stacks, span_names,
		diagnostics; /* the last in bytes */
	struct psample_table modules, frames, functions;
};

/* A slice, open or frozen. */
struct psample_slice {
	uint64_t stats[PSAMPLE_NR_STATS];
	struct psample_array intervals;
	struct psample_tallies counts;
};

/* The job of writing a frozen slice. */
struct psample_slice_job {
	const struct psample_tree *tree; /* NULL when there is none */
	uint32_t threads, stacks;	 /* how many of those it needs */
	uint32_t looked_at;		 /* stacks whose frames are known */
	uint32_t highest_frame;		 /* in the open chunk of stacks */
	uint32_t sorted, written;	 /* counts */
	uint32_t intervals, last_end;	 /* visits to them; in the open chunk */
	struct psample_slice slice;
	uint64_t order[PSAMPLE_RUN]; /* their ranks, and places in the run */
	const struct psample_kept_interval *slots[PSAMPLE_INTERVAL_SLOTS];
};

/* The job of naming frames, a module at a time. */
struct psample_names_job {
	uint32_t module; /* 0 when there is none */
	int begun, asking, looked_up, has_news;
	uint32_t asked_module, asked_frame; /* how far that has come */
	uint32_t written, items_left;	    /* functions; of this step */
	uint32_t before; /* the last frame that stays in the module's list */
	uint64_t cost, starts_cost, looked_at; /* CPU times */
	struct psample_table jit_frames;       /* unnamed, of earlier slices */
};

struct psample_capture {
	struct psample_stage stage;
	struct psample_profile *profile;
	uint64_t date, epoch_start; /* times are in nanoseconds */
	uint64_t window;	    /* of a flight recording, or 0 */
	uint64_t slice_start;
	unsigned flags; /* the header's */
	int stopped, write_error;
	int blocked; /* the write callback has not taken everything */
	int streaming, epoch_is_ending;
	int flushing; /* the jobs are being completed, outside any poll */
	int patient;  /* its polls hold up nobody */
	int put_off;  /* the last poll left it no time */
	int paced;    /* for a console at 115200 baud */
	struct psample_chunk *saving_to;  /* a save's last, but for its end */
	struct psample_array diagnostics; /* each a code's byte, and a string */
	struct psample_table span_names;  /* their IDs hold for every epoch */
	struct psample_epoch epoch;
	struct psample_names_job names;
	uint64_t totals[PSAMPLE_NR_STATS];
	struct psample_slice slice;
	struct psample_slice_job job;
	struct psample_writer writer;
	struct psample_tree old_tree; /* of an epoch that is ending */
	char title[512];
	struct psample_output output;
};

/*
 * Add it before the source, so that it keeps every warning. NULL if it fails.
 */
struct psample_capture *
psample_add_capture(struct psample_setup *setup,
		    const struct psample_config *config);

/* Ends the slice at @time, and writes it with all its names at once. */
void psample_capture_flush(struct psample_capture *capture, uint64_t time);

/* psample_save(), with the handle locked. @capture may be NULL. */
int psample_capture_save(struct psample_capture *capture,
			 struct psample_pipeline *pipeline,
			 psample_write_fn *write, void *context);

/* Begins the epoch unless it has begun, and adds any new diagnostics. */
void psample_write_header(struct psample_capture *capture);

void psample_write_module(struct psample_writer *writer, uint32_t id,
			  struct psample_module *module);

void psample_slice_init(struct psample_slice *slice,
			struct psample_memory *memory);

/* Ends the open slice at @end, and makes it the job of psample_slice_step(). */
void psample_slice_freeze(struct psample_capture *capture,
			  const struct psample_tree *tree, uint64_t end);

/* Writes some of the frozen slice. Returns whether there is more. */
int psample_slice_step(struct psample_capture *capture);

/* Makes room in a chunk headed by the slice's times. Says if it is new. */
int psample_write_timed(struct psample_capture *capture, int kind);

/* The ID of the span @name in the capture; 0 for NULL, or without room. */
uint32_t psample_span_id(struct psample_capture *capture, const char *name);

void psample_keep_interval(struct psample_capture *capture,
			   struct psample_record *record);

/* Writes one of the frozen slice's. Returns whether there was any left. */
int psample_write_intervals(struct psample_capture *capture);

/* Writes the frame and its module, if they are new. Returns its ID. */
uint32_t psample_define_frame(struct psample_capture *capture,
			      struct psample_module *module, uint64_t address);

/* Learns or writes some names. Returns whether there is more to do. */
int psample_names_step(struct psample_capture *capture);

/* Asks again after JIT code that had no name: a JIT may list it as it exits. */
void psample_names_recall_jit(struct psample_capture *capture);

/* Marks the epoch's modules as in use. */
void psample_names_mark(const struct psample_capture *capture);

/* Drops from a flight recording what is too old, or has no room. */
void psample_trim_window(struct psample_capture *capture);

/* Adds the stage that thins new stacks while a console is behind. */
void psample_pace_console(const struct psample_capture *capture);

static inline struct psample_epoch_module *
psample_epoch_module_at(const struct psample_capture *capture, uint32_t id)
{
	return (struct psample_epoch_module *)psample_table_item(
		&capture->epoch.modules, id - 1);
}

static inline struct psample_epoch_frame *
psample_epoch_frame_at(const struct psample_capture *capture, uint32_t id)
{
	return (struct psample_epoch_frame *)psample_table_item(
		&capture->epoch.frames, id - 1);
}

#endif
