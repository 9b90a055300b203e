/* Names that only the host can give: from its files and its toolchain. */
#ifndef NAMES_NAMES_H
#define NAMES_NAMES_H

#include "cli/read/profile.h"

struct sites;
struct source;
struct view;

enum {
	MAX_FOLDERS = 64
};

struct folders {
	const char *paths[MAX_FOLDERS];
	unsigned count;
};

/* All zero: the usual places, and readable C++ and Rust names. */
struct names_options {
	struct folders symbol_dirs, source_dirs;
	bool keep_mangled;
	bool inlines; /* also find source lines and inlined functions */
	const char *addr2line;
};

/* Each takes its flag's value, or exits if that cannot be searched. */
void names_add_dir(struct names_options *options, const char *path);
void names_add_source_dir(struct names_options *options, const char *path);

/* Finds the modules' files, names frames, and says what is missing. */
void names_resolve(struct profile *profile,
		   const struct names_options *options);

/* Only the naming, for modules whose files are known. */
void names_from_files(struct profile *profile,
		      const struct names_options *options);

/* Sets .name and .start for the frames of one such module's @sites. */
void name_sites(struct source *source, const struct module *module,
		struct sites *sites);

/* The hottest source lines, as one more view. */
void show_lines(const struct view *view, const struct names_options *options);

#endif
