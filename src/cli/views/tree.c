/* Calls as an indented tree, from the callers down or from the callees up. */
#include "summary.h"

struct printer {
	const struct view *view;
	struct tree tree;
	unsigned nr_rows, nr_hidden;
};

static void print_node(struct printer *printer, const struct node *node,
		       unsigned depth)
{
	const struct view *view = printer->view;
	struct output *out = view->out;
	unsigned used = 1 + print_shares(view,
					 view->bottom_up ? NULL : &node->self,
					 &node->total);
	unsigned room = out->columns > used ? (out->columns - used) / 2 : 0;

	/* Past half of a terminal's room, a number stands for the indent. */
	if (out->columns && depth > room) {
		room = PSAMPLE_MAX(room, 5);
		print(out, " %*u ", (int)room - 1, depth);
		used += room;
	} else {
		print(out, " %*s", (int)depth, "");
		used += depth;
	}
	if (in_kernel(&printer->tree, node))
		print_colour(out, CYAN);
	print_last(out, node_name(&printer->tree, node), used);
}

static void print_children(struct printer *printer, struct node *parent,
			   unsigned depth)
{
	const struct view *view = printer->view;
	uint32_t id = sorted_children(&printer->tree, parent, false);

	for (struct node *node; id; id = node->sibling) {
		node = node_at(&printer->tree, id);
		if (sum(&node->total) < view->least) {
			printer->nr_hidden++;
			continue;
		}
		if (printer->nr_rows++ < view->rows || !view->rows)
			print_node(printer, node, depth);
		print_children(printer, node, depth + 1);
	}
}

void show_tree(const struct view *view)
{
	struct printer printer = { .view = view };
	struct profile *profile = view->profile;
	struct output *out = view->out;
	unsigned used;

	print_summary(out, profile);
	if (!profile->counts.array.count)
		return;
	if (view->bottom_up)
		tree_bottom_up(&printer.tree, profile, view->focus,
			       view->least);
	else
		tree_top_down(&printer.tree, profile, tree_keys(view),
			      view->focus);
	print(out, "\n");
	used = print_shares(
		view, view->bottom_up ? NULL : &printer.tree.root.self, NULL);
	print_last(out,
		   view->bottom_up ? " Functions, above their callers" :
				     " Functions, above their callees",
		   used);
	print_children(&printer, &printer.tree.root, 0);
	if (view->rows && printer.nr_rows > view->rows)
		print_line(out, "%u more; --rows 0 shows them",
			   printer.nr_rows - view->rows);
	if (printer.nr_hidden)
		print_line(
			out,
			"%u small branches more; --percent-limit 0 shows them",
			printer.nr_hidden);
	if (!(profile->run.flags & PSAMPLE_FLAG_STACKS))
		print_line(out, "This capture has no calls; record with -g.");
	tree_free(&printer.tree);
}
