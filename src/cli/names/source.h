/* A file on the host, opened to name the frames of one module. */
#ifndef NAMES_SOURCE_H
#define NAMES_SOURCE_H

#include <stdio.h>

#include "cli/read/profile.h"
#include "lib/code/symbols.h"

/* It may not move while it is open. */
struct source {
	struct profile *profile;
	struct psample_cache cache;
	const char *path;
	struct psample_elf
		elf; /* its file's path is the one to give to tools */
	FILE *unpacked;
	uint64_t *placement; /* of a kernel module's sections */
};

/* A frame, and its address in the source. */
struct site {
	uint64_t address;
	struct frame *frame;
	uint64_t size;	/* of its function, once source_find() has found that */
	uint32_t place; /* from addr2line_find() */
};

struct sites {
	struct site *items;
	uint32_t count;
};

/* Every module's frames, by the module's ID; free with sites_free(). */
struct sites *sites_by_module(struct profile *profile);
void sites_free(struct profile *profile, struct sites *all);

bool all_named(const struct sites *sites);

void source_init(struct source *source, struct profile *profile);
void source_free(struct source *source);

/* Closes the last file. Returns whether @path, which must last, is ELF. */
bool source_open(struct source *source, const char *path);

/* Moves on to the symbols that the open file holds in compressed form. */
bool source_open_minidebuginfo(struct source *source);

bool source_has_section(struct source *source, const char *name);
bool source_has_lines(struct source *source);

/* Whether the module's symbol file has a line table. */
bool has_line_table(struct profile *profile, const struct module *module);

/* Sets the sites' addresses and sorts by them; false if that cannot be done. */
bool source_locate(struct source *source, const struct module *module,
		   struct sites *sites);

typedef void site_fn(void *context, const struct site *site, uint64_t start,
		     const char *name);

/* Calls @found for each located site that lies in a known function. */
void source_find(struct source *source, const struct sites *sites,
		 site_fn *found, void *context);

#endif
