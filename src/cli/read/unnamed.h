/* The hot modules that have no names, in the same words on board and host. */
#ifndef READ_UNNAMED_H
#define READ_UNNAMED_H

#include "profile.h"

/* A file that has the module's name but is of another build, or NULL. */
typedef const char *rival_fn(const void *context, uint32_t module);

/* Adds a warning with its remedy for each. @rival_of may be NULL. */
void list_unnamed(struct profile *profile, rival_fn *rival_of,
		  const void *context);

#endif
