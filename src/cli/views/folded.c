/* One line for each stack, as FlameGraph and speedscope read them. */
#include "views.h"

static void print_path(struct output *out, struct tree *tree,
		       const struct node *node)
{
	const struct function *function = function_of(tree, node);

	if (node->parent) {
		print_path(out, tree, node_at(tree, node->parent));
		print(out, ";");
	}
	print_escaped(out, node_name(tree, node), AS_FOLDED);
	if (ON_HOST && function && function->inlined)
		print(out, "_[i]");
	else if (function && function->kernel)
		print(out, "_[k]");
}

/* Where the period never varied it is the unit, so the counts are samples. */
static void print_stacks(struct output *out, struct tree *tree,
			 struct node *node)
{
	struct amount self = self_of(tree, node);

	if (sum(self.weights)) {
		print_path(out, tree, node);
		print(out, " %llu\n",
		      ULL(sum(self.weights) / tree->profile->event->unit));
	}
	for (uint32_t id = sorted_children(tree, node, true); id;
	     id = node_at(tree, id)->sibling)
		print_stacks(out, tree, node_at(tree, id));
}

void show_folded(const struct view *view)
{
	struct tree tree;

	tree_top_down(&tree, view->profile, tree_keys(view), NULL);
	print_stacks(view->out, &tree, &tree.root);
	tree_free(&tree);
}
