/*
 * A reader of further kinds of chunk, for the host build. Make it the first
 * member of your own structure, and add it before any capture is read.
 */
#ifndef READ_EXTENSION_H
#define READ_EXTENSION_H

#include "epoch.h"

struct chart;
struct view;

/* Any of the calls but .read may be NULL. */
struct extension {
	const char *kinds; /* their letters */
	/* Fails chunk->payload if it is malformed. --time is not applied. */
	void (*read)(struct extension *self, struct epoch *epoch,
		     struct chunk *chunk);
	/* Each count of the event that tells time, with its time and weight. */
	void (*read_count)(struct extension *self, const struct epoch *epoch,
			   const struct count *count);
	/* Only here do epoch_thread() and epoch_stack() answer. */
	void (*end_epoch)(struct extension *self, struct epoch *epoch);
	/* After profile_select(), and before any output. */
	void (*analyse)(struct extension *self);
	/* Takes the place of the text format's table of functions. */
	void (*show_text)(struct extension *self, const struct view *view);
	/* Prints top-level members, each after ",\n ". */
	void (*show_json)(struct extension *self, const struct view *view);
	/* Adds lanes to a trace or a timeline. */
	void (*draw)(struct extension *self, struct chart *chart);
	void (*free)(struct extension *self);
	struct extension *next;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a new name. */
#define FOR_EACH_EXTENSION(item, profile)                                      \
	for (struct extension *item = ON_HOST ? (profile)->extensions : NULL;  \
	     item; item = item->next)
/* NOLINTEND(bugprone-macro-parentheses) */

void profile_extend(struct profile *profile, struct extension *extension);

/* The first that reads this kind of chunk, or NULL. */
struct extension *find_extension(const struct profile *profile, char kind);

#endif
