/* Names that only the host can give: from its files and its toolchain. */
#ifndef NAMES_NAMES_H
#define NAMES_NAMES_H

#include "cli/read/profile.h"

struct view;

enum {
	MAX_SYMBOL_DIRS = 64
};

/* All zero: the usual places, and readable C++ and Rust names. */
struct names_options {
	const char *symbol_dirs[MAX_SYMBOL_DIRS];
	unsigned nr_symbol_dirs;
	bool keep_mangled;
	const char *addr2line;
};

/* Takes a --symbol-dir; exits with a message if it cannot be searched. */
void names_add_dir(struct names_options *options, const char *path);

/* Sets frames' .name and .start, and modules' .symbol_file. */
void names_resolve(struct profile *profile,
		   const struct names_options *options);

/* The hottest source lines, as one more view. */
void show_lines(const struct view *view, const struct names_options *options);

#endif
