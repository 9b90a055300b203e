/* One line for each stack, as FlameGraph and speedscope read them. */
#include "views.h"

static void print_path(struct output *out, struct tree *tree,
		       const struct node *node)
{
	if (node->parent) {
		print_path(out, tree, node_at(tree, node->parent));
		fputc(';', out->file);
	}
	print_escaped(out, node_name(tree, node), AS_FOLDED);
	if (in_kernel(tree, node))
		print(out, "_[k]");
}

static void print_stacks(struct output *out, struct tree *tree,
			 struct node *node)
{
	if (sum(&node->self)) {
		print_path(out, tree, node);
		print(out, " %llu\n", ULL(sum(&node->self)));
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
