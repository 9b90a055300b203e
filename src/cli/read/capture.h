#ifndef READ_CAPTURE_H
#define READ_CAPTURE_H

#include "chunks.h"
#include "profile.h"

/*
 * Adds every capture in @chunks to @profile. Damage becomes a warning that
 * starts with @prefix. Returns NULL, or the cause and remedy of a refusal,
 * after which the profile can only be freed.
 */
const char *profile_read(struct profile *profile, struct chunks *chunks,
			 const char *prefix);

#endif
