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
	const struct recording *recording; /* its capture's header */
	struct psample_table threads, modules, spans, counts;
	struct psample_array frames, stacks, names;
	uint64_t orphans; /* counts whose definitions were lost, ever */
	bool too_deep;
};

void epoch_init(struct epoch *epoch, struct profile *profile);

/* Each takes a payload of its kind, and fails @cur if it is malformed. */
void epoch_read_threads(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_module(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_frames(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_names(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_spans(struct epoch *epoch, struct psample_cursor *cur);
void epoch_read_stacks(struct epoch *epoch, struct psample_cursor *cur);

/* A number that must fit in 32 bits. */
uint32_t get_id(struct psample_cursor *cur);

/* A string, in the profile's own copy. */
const char *get_text(struct epoch *epoch, struct psample_cursor *cur);

/* The profile's IDs for the epoch's; [damaged] stands in for what was lost. */
uint32_t epoch_thread(struct epoch *epoch, uint32_t id);
uint32_t epoch_stack(struct epoch *epoch, uint32_t id);

/* The same for a span, and 0 if it was not defined. */
uint32_t epoch_span(const struct epoch *epoch, uint32_t id);

/* Merges it into the profile, and leaves it empty. */
void epoch_end(struct epoch *epoch);

#endif
