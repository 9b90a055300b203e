/* Finds the files that were built with a profile's modules. */
#ifndef NAMES_SEARCH_H
#define NAMES_SEARCH_H

#include "names.h"

/* What was found for one module; each path may be NULL. */
struct finding {
	const char *symbols; /* the file with the most to tell */
	const char *code;   /* one with instructions, which stubs' names need */
	const char *rival;  /* one with the module's name, of another build */
	unsigned worth;	    /* of .symbols */
	const char *link;   /* what .gnu_debuglink calls the debug file */
	const char *linker; /* the file that has that section */
	uint32_t link_checksum;
};

/* By module ID. The caller frees them. */
struct finding *search_files(struct profile *profile,
			     const struct names_options *options);

#endif
