#include "tree.h"

void psample_tree_init(struct psample_tree *tree, struct psample_memory *memory)
{
	memset(tree, 0, sizeof(*tree));
	psample_table_init(&tree->threads, memory,
			   sizeof(struct psample_tree_thread),
			   sizeof(struct psample_tree_thread));
	psample_table_init(&tree->modules, memory,
			   sizeof(struct psample_tree_module),
			   offsetof(struct psample_tree_module, unnamed));
	psample_table_init(&tree->frames, memory,
			   sizeof(struct psample_tree_frame),
			   offsetof(struct psample_tree_frame, unnamed));
	psample_table_init(&tree->stacks, memory,
			   sizeof(struct psample_tree_stack),
			   offsetof(struct psample_tree_stack, frame));
	psample_table_init(&tree->counts, memory,
			   sizeof(struct psample_tree_count),
			   sizeof(struct psample_count_key));
}

void psample_tree_free(struct psample_tree *tree)
{
	psample_table_free(&tree->threads);
	psample_table_free(&tree->modules);
	psample_table_free(&tree->frames);
	psample_table_free(&tree->stacks);
	psample_table_free(&tree->counts);
	psample_array_free(tree->counts.memory, &tree->slice);
}

static uint32_t psample_tree_add(struct psample_tree *tree,
				 struct psample_table *table, const void *key,
				 int even_if_full)
{
	uint32_t known = table->array.count, id;

	if (tree->full && !even_if_full)
		return psample_table_find(table, key);
	id = psample_table_add(table, key);
	if (id > known)
		tree->size += table->item_size + 3 * sizeof(uint32_t);
	return id;
}

uint32_t psample_tree_add_thread(struct psample_tree *tree,
				 const struct psample_tree_thread *thread)
{
	return psample_tree_add(tree, &tree->threads, thread, 0);
}

static uint32_t psample_tree_add_frame(struct psample_tree *tree,
				       struct psample_module *module,
				       uint64_t address)
{
	struct psample_tree_frame key = { address, 0, 0, 0 };
	uint32_t known = tree->frames.array.count, id;

	key.module = psample_tree_add(tree, &tree->modules, &module, 0);
	id = key.module ? psample_tree_add(tree, &tree->frames, &key, 0) : 0;
	if (id > known) {
		uint32_t *last =
			&psample_tree_module_at(tree, key.module)->unnamed;

		psample_tree_frame_at(tree, id)->unnamed = *last;
		*last = id;
	}
	return id;
}

uint32_t psample_tree_add_call(struct psample_tree *tree, uint32_t caller,
			       struct psample_module *module, uint64_t address)
{
	struct psample_tree_stack stack = { address, module, caller, 0 };
	uint32_t id = psample_table_find(&tree->stacks, &stack);

	if (id)
		return id;
	stack.frame = psample_tree_add_frame(tree, module, address);
	if (stack.frame)
		id = psample_tree_add(tree, &tree->stacks, &stack, 0);
	if (id)
		memcpy(psample_table_at(&tree->stacks, id), &stack,
		       sizeof(stack));
	return id;
}

/* Returns whether there was room. */
static int psample_tree_count_on(struct psample_tree *tree,
				 const struct psample_slice_entry *entry,
				 enum psample_slicing slicing)
{
	struct psample_tree_count *count =
		(struct psample_tree_count *)psample_table_at(
			&tree->counts,
			psample_tree_add(tree, &tree->counts, &entry->key,
					 !entry->key.stack));
	struct psample_slice_entry *same = NULL;

	if (!count)
		return 0;
	if (count->entry < tree->slice.count &&
	    (slicing == PSAMPLE_SLICED || tree->full))
		same = (struct psample_slice_entry *)tree->slice.items +
		       count->entry;
	if (same && !memcmp(&same->key, &entry->key, sizeof(entry->key)) &&
	    entry->count <= UINT32_MAX - same->count) {
		same->count += entry->count;
	} else if (slicing) {
		uint32_t capacity = tree->slice.capacity;
		void *added = psample_array_add(
			tree->counts.memory, &tree->slice, sizeof(*entry), 1);

		if (!added)
			return 0;
		memcpy(added, entry, sizeof(*entry));
		count->entry = tree->slice.count - 1;
		tree->size +=
			(tree->slice.capacity - capacity) * sizeof(*entry);
	}
	count->total += entry->count;
	return 1;
}

int psample_tree_charge(struct psample_tree *tree,
			struct psample_slice_entry entry,
			enum psample_slicing slicing)
{
	if (entry.key.stack && psample_tree_count_on(tree, &entry, slicing))
		return 0;
	entry.key.stack = 0;
	if (!psample_tree_count_on(tree, &entry, slicing)) {
		tree->spilled[entry.key.state] += entry.count;
		tree->unwritten[entry.key.state] += entry.count;
	}
	return 1;
}
