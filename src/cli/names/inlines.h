#ifndef NAMES_INLINES_H
#define NAMES_INLINES_H

#include "source.h"

/* @sites go by module, and are of no use afterwards. @program may be NULL. */
void add_inlines(struct source *source, struct sites *sites,
		 const char *program);

/* The frame that is inlined in @frame, or NULL. */
static inline const struct frame *inlinee_of(const struct profile *profile,
					     const struct frame *frame)
{
	return psample_table_at(&profile->frames, frame->inlinee);
}

/* The last of those, which has the samples. */
static inline const struct frame *innermost(const struct profile *profile,
					    const struct frame *frame)
{
	while (frame->inlinee)
		frame = inlinee_of(profile, frame);
	return frame;
}

#endif
