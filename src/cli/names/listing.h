/* The text of source lines, wherever their files have moved. */
#ifndef NAMES_LISTING_H
#define NAMES_LISTING_H

#include "cli/views/print.h"
#include "names.h"

struct listings {
	struct profile *profile;
	const struct names_options *options;
	struct psample_table files;
	const char *missing; /* the first file that was not found, or NULL */
};

void listings_init(struct listings *listings, struct profile *profile,
		   const struct names_options *options);
void listings_free(struct listings *listings);

/* Says, if so, that a file was not found. */
void print_missing_source(const struct listings *listings, struct output *out);

/* That line of one of the module's sources, less its indent; or NULL. */
const char *line_text(struct listings *listings, const struct module *module,
		      const char *file, uint32_t line);

#endif
