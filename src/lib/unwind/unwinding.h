/* The steps of a walk, which the search past a gap shares. */
#ifndef PSAMPLE_UNWIND_UNWINDING_H
#define PSAMPLE_UNWIND_UNWINDING_H

#include "sites.h"
#include "walk.h"

/* After a guess, so many good frames in a row are no accident. */
enum {
	PSAMPLE_DOUBT = 4
};

/* A piece of the thread's own stack, as it is now. */
struct psample_window {
	psample_word start;
	int joined; /* its frames are known to go on from the copy's */
	uint8_t bytes[PSAMPLE_WINDOW_SIZE];
};

/* A walk, standing in one frame. */
struct psample_unwinding {
	struct psample_unwinder *unwinder;
	const struct psample_snapshot *snapshot;
	const struct psample_locator *locator;
	const struct psample_arch *arch;
	struct psample_trace *trace;
	psample_word mask;	/* of the task's word */
	int native;		/* its words are ours */
	psample_word bottom;	/* the address of the stack copy */
	psample_word link_slot; /* where the last return address lay, or 0 */
	struct psample_window *window; /* if the walk may go past the copy */

	psample_word sp, values[PSAMPLE_NR_ROLES]; /* the pc is the first */
	unsigned known;				   /* a bit for each */
	int returned;	      /* it made a call, so other registers are gone */
	psample_word context; /* or else they lie here; if 0, in the snapshot */
	int by_record;	      /* a frame pointer led here, unconfirmed */

	uint32_t lost; /* a bit for each of those that no longer holds */
	int doubt;   /* for this many frames, only a sure sign ends the stack */
	int ran_out; /* of the copy */
	int unsure;  /* it ended without one */

	/* The way out of the frame. */
	psample_word address;		 /* of its site, if it is .readable */
	const struct psample_rule *rule; /* NULL if there is none */
	int readable, near_entry;
	struct psample_rule made; /* for code that is not in a file */

	enum psample_outcome outcome;
};

/* That of the last frame so far. */
static inline struct psample_place *
psample_place_of(const struct psample_unwinding *walk)
{
	return &walk->trace->places[walk->trace->depth - 1];
}

/* Like every step, it returns 0 if the walk has ended, with its .outcome. */
int psample_unwind_load(struct psample_unwinding *walk, psample_word address,
			psample_word *value);

/* The value of @reg in the walk's frame. */
int psample_unwind_register(struct psample_unwinding *walk, unsigned reg,
			    psample_word *value);

/* Finds the code at *@pc, and strips any signature from it. */
int psample_unwind_locate(const struct psample_unwinding *walk,
			  psample_word *pc, struct psample_place *place);

/* The site of @pc, which lies at @place; NULL if that code cannot be read. */
struct psample_site *psample_site_in(const struct psample_unwinding *walk,
				     const struct psample_place *place,
				     psample_word pc, int returned);

/* The site of the walk's frame, which must be .readable. */
struct psample_site *psample_site_of(const struct psample_unwinding *walk);

/* The site that @link would return to, if it follows a call; or NULL. */
struct psample_site *psample_call_before(const struct psample_unwinding *walk,
					 psample_word link,
					 struct psample_place *place);

/* A walk that has run out of time finds nothing, which proves nothing. */
int psample_unwind_is_late(const struct psample_unwinding *walk);

/* Checks the frame, adds it to the trace, and finds the way out of it. */
int psample_unwind_enter(struct psample_unwinding *walk);

/* Moves to the caller: by the rule, or else by the frame pointer. */
int psample_unwind_leave(struct psample_unwinding *walk);

enum {
	PSAMPLE_GAP_TO_ENTRY = 1,
	PSAMPLE_GAP_TO_FRAME
};

/*
 * Searches the stack above the frame @stuck, the last in its trace, for callers
 * that make a whole stack. If a frame record has led to @beyond, they may
 * lead to that frame instead. Returns where they lead, or 0 if it added none.
 */
int psample_cross_gap(const struct psample_unwinding *stuck,
		      const struct psample_unwinding *beyond);

/* Walks on, and keeps each frame's caller. Returns whether it is whole. */
int psample_learn_callers(struct psample_unwinding *walk);

/* Goes on from the copy's @last frame. Returns whether that made it whole. */
int psample_walk_past_copy(const struct psample_unwinding *last);

#endif
