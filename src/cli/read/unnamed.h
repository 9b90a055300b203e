/* The hot modules that have no names, in the same words on board and host. */
#ifndef READ_UNNAMED_H
#define READ_UNNAMED_H

#include "profile.h"

/* What the host's search for symbol files came to. */
struct unnamed_search {
	bool had_dirs; /* --symbol-dir was given */
	/* A file with the module's name but of another build, or NULL. */
	const char *(*rival_of)(const void *context, uint32_t module);
	const void *context;
};

/* Adds a warning with its remedy for each. On a board, @search is NULL. */
void list_unnamed(struct profile *profile, const struct unnamed_search *search);

#endif
