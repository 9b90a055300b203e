/* The search for the rule at one instruction, which weighs what it finds. */
#ifndef PSAMPLE_UNWIND_QUERY_H
#define PSAMPLE_UNWIND_QUERY_H

#include "path.h"

enum {
	PSAMPLE_MAX_FRAME_SIZE = 1 << 24,
	PSAMPLE_MAX_FUNCTION_SIZE = 1 << 17
};

/* How well a rule is founded, from worst to best. */
enum psample_evidence {
	PSAMPLE_UNFOUNDED,
	PSAMPLE_NEARBY_CALL, /* the function before it is too large to search */
	PSAMPLE_NEARBY_SWITCH, /* the function before it has a switch */
	PSAMPLE_TAIL_CALL,     /* a jump follows that may be one */
	PSAMPLE_NEARBY_GOTO,   /* the function before it has such jumps too */
	PSAMPLE_LEAF_CASE,     /* after that jump comes code without a frame */
	PSAMPLE_NEW_FRAME,     /* a prologue follows */
	PSAMPLE_PATH,	       /* a prologue leads here */
	PSAMPLE_RETURNS
};

/* What has been met on the paths from one prologue. */
struct psample_trial {
	enum psample_evidence best;
	struct psample_rule by_sp, by_frame;
	int saves, calls, hidden;
};

/* It holds all that a search needs to go on after a pause. */
struct psample_query {
	struct psample_paths *search;
	struct psample_rule rule;
	uint32_t pc;
	uint32_t after_jump; /* what follows a jump that may be a tail call */
	uint32_t stray;	     /* the nearest allocation that is no prologue */
	int returned;
	int frame_only; /* only whether there is a frame matters */
	int shares;	/* rules with other queries */
	int enters;	/* a prologue follows */
	enum psample_evidence evidence;
	uint32_t prologue, range, tries; /* of the look back */
	struct psample_trial trial;
};

/* Takes @rule, if it can be true and is founded no worse than the last. */
void psample_propose(struct psample_query *query,
		     const struct psample_rule *rule,
		     enum psample_evidence evidence);

/* Seeks the rule from where the code returns to. It goes on after a pause. */
void psample_look_ahead(struct psample_query *query);

/* Seeks the rule from the function's prologue. It goes on after a pause. */
void psample_look_back(struct psample_query *query);

/* The rule for a path that began at a prologue, counting from @base. */
void psample_frame_rule(const struct psample_paths *search, unsigned base,
			struct psample_rule *rule);

/* In place of both looks, on x86. Returns whether there is a rule at @pc. */
int psample_rule_by_pushes(struct psample_paths *search, uint32_t pc,
			   int returned, struct psample_rule *rule);

/* The nearest instruction before @pc that takes stack, within @range; or 0. */
uint32_t psample_last_allocation(struct psample_paths *search, uint32_t pc,
				 uint32_t range);

/* The nearest place at or before @pc where a function may begin; or 0. */
uint32_t psample_last_entry(struct psample_paths *search, uint32_t pc);

#endif
