/* Stacks as people tell them apart: by function, and not by address. */
#ifndef STALLS_PATHS_H
#define STALLS_PATHS_H

#include "cli/read/profile.h"

/* The path 0 is empty. */
struct path {
	uint32_t caller, function;
	/* The key ends here. */
	uint32_t depth;
};

struct paths {
	struct profile *profile;
	struct psample_table table;
	uint32_t *of_stack; /* 1 + what user_path() gave, or 0 */
};

static inline const struct path *path_at(const struct paths *paths, uint32_t id)
{
	return psample_table_at(&paths->table, id);
}

static inline uint32_t path_depth(const struct paths *paths, uint32_t id)
{
	return id ? path_at(paths, id)->depth : 0;
}

static inline const struct function *path_function(const struct paths *paths,
						   uint32_t id)
{
	return function_at(paths->profile, path_at(paths, id)->function);
}

/* After profile_select(). */
void paths_init(struct paths *paths, struct profile *profile);
void paths_free(struct paths *paths);

/* @stack without its frames in the kernel, unless it has no others. */
uint32_t user_stack(const struct profile *profile, uint32_t stack);

/* Whether @stack starts with a label, such as [incomplete] or [unknown]. */
bool lacks_callers(const struct profile *profile, uint32_t stack);

uint32_t whole_path(struct paths *paths, uint32_t stack);

/*
 * The path of waiting_call(). A page fault is no call that the program shows,
 * so the kernel's handler is kept at its end.
 */
uint32_t user_path(struct paths *paths, uint32_t stack);

/* The longest path that both start with. */
uint32_t common_path(const struct paths *paths, uint32_t a, uint32_t b);

/* Such as "parse > read", or "fill > a page fault"; empty if unknown. */
const char *brief_path(const struct paths *paths, uint32_t path);

/* Its innermost @limit functions, joined by @between. */
const char *path_text(const struct paths *paths, uint32_t path, unsigned limit,
		      const char *between);

#endif
