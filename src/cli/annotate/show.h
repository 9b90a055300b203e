#ifndef ANNOTATE_SHOW_H
#define ANNOTATE_SHOW_H

#include "cli/names/listing.h"
#include "cli/views/print.h"
#include "region.h"

struct page {
	struct profile *profile;
	struct output out;
	struct listings listings;
	uint64_t weight; /* of all regions, which is what shares are of */
	bool full_names;
	bool all; /* leave out no cold instructions */
};

/* Its heading, its hottest lines, and its instructions among their lines. */
void show_region(struct page *page, const struct region *region);

#endif
