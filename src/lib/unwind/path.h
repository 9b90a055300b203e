/*
 * Following every path from an instruction, with registers as symbols: each
 * value is told in terms of the registers and memory where the search began.
 */
#ifndef PSAMPLE_UNWIND_PATH_H
#define PSAMPLE_UNWIND_PATH_H

#include "../arch/step.h"

enum {
	PSAMPLE_MAX_VISITS = 4096,     /* instructions in one search */
	PSAMPLE_VISITS_PER_LOOK = 256, /* at the clock */
	PSAMPLE_MAX_FORKS = 64,	       /* paths that wait their turn */
	PSAMPLE_LITERAL_REACH = 1024,  /* from a load to its literal */
	PSAMPLE_MAX_SLOTS = 6,
	PSAMPLE_LOADED_SP = PSAMPLE_NR_TRACKED, /* in place of a register */
	PSAMPLE_MAX_TRAIL = 32,
	PSAMPLE_NR_KNOWN = 256
};

/*
 * A value is a struct psample_saved: unknown, a register plus an offset (with
 * PSAMPLE_ZERO, a constant), or the word in memory at that sum.
 */
struct psample_slot {
	struct psample_saved place, value;
};

struct psample_path {
	uint32_t pc;
	uint16_t calls;
	uint8_t it, holds; /* Thumb's IT state, and a condition known to hold */
	uint8_t nr_slots;
	uint8_t after_call; /* which may never return, so literals may follow */
	uint8_t stored; /* a bit for each role whose first value was saved */
	struct psample_saved loaded_sp; /* the word that PSAMPLE_LOADED_SP is */
	struct psample_saved highest_call; /* sp there, if calls push */
	struct psample_slot slots[PSAMPLE_MAX_SLOTS];
	struct psample_saved regs[PSAMPLE_NR_TRACKED];
};

enum psample_path_event {
	PSAMPLE_EXHAUSTED, /* there are no more paths, or no more time */
	PSAMPLE_AT_GOAL,
	PSAMPLE_AT_KNOWN, /* code whose known rule holds at the start too */
	PSAMPLE_AT_CALL,  /* which is yet to be made */
	PSAMPLE_AT_ALLOCATION, /* of stack; likewise */
	PSAMPLE_AT_SWITCH,     /* known to be one */
	PSAMPLE_AT_JUMP	       /* to .destination, which ends the path */
};

/* Some instructions within 64 bytes of code: a bit for each halfword. */
struct psample_stretch {
	uint32_t at, mask;
};

struct psample_known {
	struct psample_stretch stretch;
	uint32_t file;
	struct psample_rule rule;
};

struct psample_paths {
	struct psample_segment code;
	const struct psample_arch *arch;
	uint32_t goal, dirty; /* a bit for each 32nd of .seen */
	uint32_t visits;      /* left to this search */
	uint32_t fuel;	      /* visits left to the later searches of a query */
	uint64_t deadline;    /* the CPU time at which to pause, or 0 */
	unsigned nr_forks, trail_length, unlooked;
	uint8_t paused;	 /* it seemed exhausted, but can go on */
	uint8_t watch;	 /* for .known code, and keep a .trail */
	uint8_t wary;	 /* of literals after calls */
	uint8_t alive;	 /* .path goes on */
	uint8_t dropped; /* some path was not followed, for want of room */
	uint8_t dynamic; /* sp moved by an amount that is not constant */
	enum psample_path_event event;
	struct psample_saved destination;
	struct psample_step step;
	struct psample_path path, forks[PSAMPLE_MAX_FORKS];
	uint8_t seen[4096]; /* a bit for each halfword, modulo 64 KiB */
	struct psample_stretch trail[PSAMPLE_MAX_TRAIL];
	struct psample_known known[PSAMPLE_NR_KNOWN];
};

/* Starts at @pc; .code and .arch must be set. A @goal of 0 is none. */
void psample_paths_begin(struct psample_paths *search, uint32_t pc,
			 uint32_t goal);

int psample_paths_are_late(const struct psample_paths *search);

/* Runs to the next event, at which .path and .step tell how things stand. */
enum psample_path_event psample_paths_next(struct psample_paths *search);

/* Gives the @rule of where a search began to all of its .trail. */
void psample_paths_learn(struct psample_paths *search,
			 const struct psample_rule *rule);

/* The rule that was learnt for @pc, or NULL. */
const struct psample_rule *psample_known_rule(struct psample_paths *search,
					      uint32_t pc);

/* Gives each register its own first value. */
void psample_path_reset(struct psample_path *path,
			const struct psample_arch *arch);

/* Brings about the effects of .step on .path. */
void psample_paths_apply(struct psample_paths *search);

/* Forgets what a call may change. */
void psample_paths_call(struct psample_paths *search);

void psample_paths_unmark_all(struct psample_paths *search);

/* Marks @at as seen, and returns whether it was before. */
int psample_paths_mark(struct psample_paths *search, uint32_t at);

/* Marks the literals that @step loads, so that no path runs into them. */
void psample_paths_literals(struct psample_paths *search,
			    const struct psample_step *step);

/* Marks the literals just @after @pc that are loaded just @before it. */
void psample_paths_pools(struct psample_paths *search, uint32_t pc,
			 uint32_t before, uint32_t after);

/* Marks any literals at @pc, as may follow a call that never returns. */
void psample_paths_avoid_literals(struct psample_paths *search, uint32_t pc);

/* The slot in which @path keeps the first value of @reg, or NULL. */
const struct psample_saved *psample_saved_at(const struct psample_path *path,
					     unsigned reg);

static inline unsigned psample_sp(const struct psample_paths *search)
{
	return psample_fold(search->arch)->sp;
}

static inline unsigned psample_link(const struct psample_paths *search)
{
	return psample_fold(search->arch)->roles[PSAMPLE_RETURN];
}

/* The frame register of the instruction set at @pc. */
static inline unsigned psample_frame_register(const struct psample_arch *arch,
					      uint32_t pc)
{
	return psample_fold(arch)
		->roles[pc & 1 ? PSAMPLE_FRAME2 : PSAMPLE_FRAME];
}

/* Whether @value is what @reg held at the start. */
static inline int psample_is_initial(const struct psample_saved *value,
				     unsigned reg)
{
	return value->where == PSAMPLE_IN_REGISTER && value->reg == reg &&
	       !value->offset;
}

static inline int psample_is_constant(const struct psample_saved *value)
{
	return value->where == PSAMPLE_IN_REGISTER &&
	       value->reg == PSAMPLE_ZERO;
}

/* Whether .step takes a constant amount of stack. */
static inline int psample_allocates(const struct psample_paths *search)
{
	const struct psample_step *step = &search->step;

	return step->to == psample_sp(search) && step->from == step->to &&
	       (int32_t)step->addend < 0;
}

#endif
