#include "columns.h"

#include <limits.h>

#include "cli/read/short_name.h"

enum {
	MIN_COLUMN = 7
};

unsigned print_column(struct output *out, const char *title, const char *text)
{
	unsigned width = PSAMPLE_MAX(text_width(title), MIN_COLUMN), own;

	text = text ? text : title;
	own = text_width(text);
	print(out, "%*s", (int)(width - PSAMPLE_MIN(own, width)), "");
	print_escaped(out, text, AS_TEXT);
	print(out, " ");
	return PSAMPLE_MAX(own, width) + 1;
}

unsigned print_shares(const struct view *view, const struct amount *self,
		      const struct amount *total)
{
	static const char *const titles[NR_ACTIVITIES] = { "Running ms",
							   "Blocked ms",
							   "Preempted ms" };
	uint64_t all = selected_weight(view->profile);
	struct output *out = view->out;
	unsigned used = 0;

	if (!total)
		print_colour(out, BOLD);
	if (self)
		used += print_column(
			out, "Self",
			total ? share(sum(self->weights), all).text : NULL);
	used += print_column(out, "Total",
			     total ? share(sum(total->weights), all).text :
				     NULL);
	for (int i = 0; has_waiting(view->profile) && i < NR_ACTIVITIES; i++)
		used += print_column(out, titles[i],
				     total ? in_ms(total->weights[i]).text :
					     NULL);
	return used;
}

unsigned print_name(struct output *out, const char *name, unsigned width,
		    enum syntax syntax)
{
	const char *rest = name;
	unsigned dots = 0;

	while (width > 6 && dots + text_width(name) > width &&
	       (rest = after_scope(rest))) {
		name = rest;
		dots = 2;
	}
	/* A name that is cut at its end anyway needs no second sign of it. */
	if (dots + text_width(name) > width)
		dots = 0;
	print(out, "%.*s", (int)dots, "..");
	return dots + print_cut(out, name, width - dots, syntax);
}

void print_function(struct output *out, const struct function *function,
		    bool mark_kernel, unsigned used)
{
	const char *mark = function->kernel && mark_kernel ? " [k]" : "";
	const char *inlined = ON_HOST && function->inlined ? INLINED_MARK : "";
	unsigned room = out->columns - PSAMPLE_MIN(used, out->columns);
	unsigned marks = (unsigned)(strlen(mark) + strlen(inlined));

	if (!out->columns)
		room = UINT_MAX;
	if (room <= marks) {
		mark = inlined = "";
		marks = 0;
	}
	if (function->kernel)
		print_colour(out, CYAN);
	if (ON_HOST)
		print_name(out, function->label, room - marks, AS_TEXT);
	else
		print_cut(out, function->label, room - marks, AS_TEXT);
	print(out, "%s%s", inlined, mark);
	print_last(out, "", used);
}
