/* Files from the servers in DEBUGINFOD_URLS, through debuginfod-find. */
#ifndef NAMES_DEBUGINFOD_H
#define NAMES_DEBUGINFOD_H

#include "cli/read/profile.h"

/*
 * The path of a module's "debuginfo" or "executable", or of its "source" file
 * called @source; NULL if there is none. After a failure it asks no more.
 */
const char *debuginfod_find(struct profile *profile,
			    const struct module *module, const char *kind,
			    const char *source);

#endif
