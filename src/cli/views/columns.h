/* The columns that tables and trees share. */
#ifndef VIEWS_COLUMNS_H
#define VIEWS_COLUMNS_H

#include "views.h"

/* @text, or @title if that is NULL, and a blank. Returns their width. */
unsigned print_column(struct output *out, const char *title, const char *text);

/*
 * Starts a line with the shares of @self, unless it is NULL, and of @total, and
 * with the milliseconds of any waiting; or with their titles if @total is NULL.
 * Returns the width that they took.
 */
unsigned print_shares(const struct view *view, const struct amount *self,
		      const struct amount *total);

/* In at most @width columns; on the host, its namespaces are cut first. */
unsigned print_name(struct output *out, const char *name, unsigned width,
		    enum syntax syntax);

/* Ends a line as print_last() does, with a mark if the function needs one. */
void print_function(struct output *out, const struct function *function,
		    bool mark_kernel, unsigned used);

#define INLINED_MARK " [inlined]"

#endif
