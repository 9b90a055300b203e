/* Calls as a tree with guides, from the callers down or from the callees up. */
#include "columns.h"
#include "summary.h"

struct printer {
	const struct view *view;
	struct tree tree;
	unsigned nr_rows, nr_hidden;
};

/* The way from a node to the top of its tree. */
struct guide {
	const struct guide *outer;
	unsigned depth;
	bool has_more; /* a sibling is still to come */
};

/* Two columns for each of the innermost @count levels. */
static void print_guides(struct output *out, const struct guide *guide,
			 unsigned count, bool is_innermost)
{
	if (!count)
		return;
	print_guides(out, guide->outer, count - 1, false);
	if (is_innermost)
		print(out, guide->has_more ? "|-" : "`-");
	else
		print(out, guide->has_more ? "| " : "  ");
}

static void print_node(struct printer *printer, const struct node *node,
		       const struct guide *guide)
{
	const struct function *function = function_of(&printer->tree, node);
	struct amount self = self_of(&printer->tree, node);
	const struct view *view = printer->view;
	struct output *out = view->out;
	unsigned used = 1 + print_shares(view, view->bottom_up ? NULL : &self,
					 &node->total);
	unsigned room = out->columns > used ? (out->columns - used) / 4 : 0;
	unsigned levels = guide->depth;

	print(out, " ");
	/* Past half the terminal, a number stands for the outer guides. */
	if (out->columns && levels > PSAMPLE_MAX(room, 3)) {
		print(out, "%-4u", levels);
		levels = PSAMPLE_MAX(room, 3) - 2;
		used += 4;
	}
	if (ON_HOST)
		print_guides(out, guide, levels, true);
	else
		print(out, "%*s", 2 * (int)levels, "");
	used += 2 * levels;
	if (function)
		print_function(out, function, true, used);
	else
		print_last(out, node_name(&printer->tree, node), used);
}

static bool is_shown(struct printer *printer, uint32_t id)
{
	return id &&
	       weight_of(node_at(&printer->tree, id)) >= printer->view->least;
}

static void print_children(struct printer *printer, struct node *parent,
			   const struct guide *outer)
{
	struct guide guide = { outer, outer ? outer->depth + 1 : 0, false };
	const struct view *view = printer->view;
	uint32_t id = sorted_children(&printer->tree, parent, false);

	for (struct node *node; id; id = node->sibling) {
		node = node_at(&printer->tree, id);
		if (!is_shown(printer, id)) {
			printer->nr_hidden++;
			continue;
		}
		guide.has_more = ON_HOST && is_shown(printer, node->sibling);
		if (printer->nr_rows++ < view->rows || !view->rows)
			print_node(printer, node, &guide);
		print_children(printer, node, &guide);
	}
}

void show_tree(const struct view *view)
{
	struct printer printer = { .view = view };
	struct profile *profile = view->profile;
	struct output *out = view->out;
	unsigned used;

	print_summary(out, profile);
	if (!profile->event->counts.count)
		return;
	if (view->bottom_up)
		tree_bottom_up(&printer.tree, profile, view->focus,
			       view->least);
	else
		tree_top_down(&printer.tree, profile, tree_keys(view),
			      view->focus);
	print(out, "\n");
	used = print_shares(
		view, view->bottom_up ? NULL : &printer.tree.root.total, NULL);
	print_last(out,
		   view->bottom_up ? " Functions, above their callers" :
				     " Functions, above their callees",
		   used);
	print_children(&printer, &printer.tree.root, NULL);
	if (view->rows && printer.nr_rows > view->rows)
		print_line(out, "%u more; --rows 0 shows them",
			   printer.nr_rows - view->rows);
	if (printer.nr_hidden)
		print_line(
			out,
			"%u more small branches; --percent-limit 0 shows them",
			printer.nr_hidden);
	if (!(profile->recording.flags & PSAMPLE_FLAG_STACKS))
		print_line(out, "This capture has no calls; record with -g.");
	tree_free(&printer.tree);
}
