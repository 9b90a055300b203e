/* A flame graph in one file. Its script only adds to a finished picture. */
#ifndef EXPORT_FLAME_H
#define EXPORT_FLAME_H

#include "cli/views/views.h"

/* How a frame differs from an older profile's. */
struct flame_change {
	const char *text; /* ends its tooltip */
	int heat;	  /* from -100, much cheaper, to 100, much dearer */
};

struct flame {
	const struct view *view;
	struct tree tree;	      /* top-down, of the view's profile */
	const struct profile *warned; /* whose warnings head the graph */
	const char *const *summary;   /* the lines that follow them */
	unsigned nr_summary_lines;
	const struct flame_change *changes; /* by node ID, or NULL */
};

void draw_flame(struct flame *flame);

/* What goes into its <style> and its <script>. */
extern const char flame_style[], flame_script[];

#endif
