/* A stretch of code that holds the annotated function, with its samples. */
#ifndef ANNOTATE_REGION_H
#define ANNOTATE_REGION_H

#include "cli/names/inlines.h"
#include "cli/names/names.h"
#include "objdump.h"

struct region {
	uint64_t start; /* as frames have it */
	uint32_t module;
	uint32_t function; /* the annotated one */
	/* The key ends here. */
	uint32_t outer; /* the function that it was inlined in, or itself */
	uint64_t last;	/* the highest address that any stack has */
	uint64_t samples, weight;
	bool has_lines;
	/* region_read() fills in the rest. */
	bool is_whole; /* both of its ends are known */
	struct code code;
	struct profile *names; /* has the frames of its instructions */
};

/* Fills a table with the sampled regions of wanted functions, hottest first. */
void find_regions(struct profile *profile, struct psample_table *regions);

/* Disassembles it, and gives its instructions their samples and frames. */
void region_read(struct region *region, struct profile *profile,
		 const struct names_options *options, struct objdump *objdump);
void region_free(struct region *region, struct profile *profile);

/* Of @frame and those inlined in it, the first called @name; or NULL. */
const struct frame *frame_called(const struct profile *profile,
				 const struct frame *frame, const char *name);

#endif
