/*
 * One epoch's definitions and counts, under its own IDs. Names may come last,
 * so they join the profile only when the epoch ends.
 */
#ifndef READ_EPOCH_H
#define READ_EPOCH_H

#include "chunks.h"
#include "profile.h"

struct epoch {
	struct profile *profile;
	struct psample_table threads, modules, counts;
	struct psample_array frames, stacks, names;
	uint64_t orphans; /* counts whose definitions were lost, ever */
	bool too_deep;
};

void epoch_init(struct epoch *epoch, struct profile *profile);

/* Each takes a payload of its kind, and fails @cur if it is malformed. */
void epoch_read_threads(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_module(struct epoch *epoch, struct psample_cursor *cur,
		       const char *release);
void epoch_read_frames(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_names(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_stacks(struct epoch *epoch, struct psample_cursor *cur);

/* A number that must fit in 32 bits. */
uint32_t get_id(struct psample_cursor *cur);

/* Merges it into the profile, and leaves it empty. */
void epoch_end(struct epoch *epoch);

#endif
