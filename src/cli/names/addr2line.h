/* Source lines and inlined calls, from LLVM's or binutils' addr2line. */
#ifndef NAMES_ADDR2LINE_H
#define NAMES_ADDR2LINE_H

#include "source.h"

/* A line of a function. Equal places with equal insides have one ID. */
struct place {
	const char *function; /* still mangled; NULL if unknown */
	const char *file;     /* NULL if the line is unknown */
	uint32_t line;
	uint32_t inner; /* the place in the function inlined here, or 0 */
};

struct addr2line {
	struct profile *profile;
	const char *program; /* the user's choice, or NULL */
	bool given_up;
	struct psample_table places;
};

void addr2line_init(struct addr2line *addr2line, struct profile *profile,
		    const char *program);
void addr2line_free(struct addr2line *addr2line);

/*
 * Sets .place, the outermost, for the located @sites that the open @source has
 * debug information for. If the tool fails, it warns and sets none.
 */
void addr2line_find(struct addr2line *addr2line, struct source *source,
		    struct sites *sites);

/* NULL for 0. */
static inline const struct place *place_at(const struct addr2line *addr2line,
					   uint32_t id)
{
	return psample_table_at(&addr2line->places, id);
}

#endif
