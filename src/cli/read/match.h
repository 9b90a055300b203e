/* Finds the functions that a user names. */
#ifndef READ_MATCH_H
#define READ_MATCH_H

#include "profile.h"

/* Whether @list, with commas, has @name. */
bool lists_name(const char *list, const char *name);

/*
 * Which functions @list names, by ID; element 0 tells whether any. The caller
 * frees them. Each item is a whole name, with or without its parameters; on the
 * host, failing that, a short name; then, unless @whole_names, the end of one;
 * then any part. Exits with a list of the matches if an item is ambiguous.
 */
bool *match_functions(struct profile *profile, const char *list,
		      bool whole_names);

#endif
