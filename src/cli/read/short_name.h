/* C++ and Rust names as people say them, for the host build. */
#ifndef READ_SHORT_NAME_H
#define READ_SHORT_NAME_H

#include "profile.h"

/*
 * Without its return type, template arguments, parameters and inline
 * namespaces. A name that cannot be parsed stays whole.
 */
const char *short_name(struct profile *profile, const char *name);

/* The same, but the names that a JIT gave follow no such rules. */
const char *short_name_of(struct profile *profile,
			  const struct function *function);

/* What follows the outermost namespace, class or package of @name; or NULL. */
const char *after_scope(const char *name);

#endif
