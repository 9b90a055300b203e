#include "tree.h"

enum {
	PSAMPLE_SMALLEST_TREE = 8 << 10
};

void psample_tree_init(struct psample_tree *tree, struct psample_memory *memory)
{
	memset(tree, 0, sizeof(*tree));
	psample_table_init(&tree->threads, memory,
			   sizeof(struct psample_tree_thread),
			   sizeof(struct psample_tree_thread));
	psample_table_init(&tree->stacks, memory, sizeof(struct psample_stack),
			   offsetof(struct psample_stack, callee));
	psample_table_init(&tree->counts.table, memory,
			   sizeof(struct psample_count),
			   sizeof(struct psample_count_key));
}

void psample_tree_free(struct psample_tree *tree)
{
	psample_table_free(&tree->threads);
	psample_table_free(&tree->stacks);
	psample_table_free(&tree->counts.table);
}

size_t psample_tree_size(const struct psample_tree *tree)
{
	size_t items = (size_t)tree->threads.array.count +
		       tree->stacks.array.count +
		       tree->counts.table.array.count;

	return items * (sizeof(struct psample_count) + 3 * sizeof(uint32_t));
}

int psample_tree_is_full(const struct psample_tree *tree)
{
	size_t size = psample_tree_size(tree);

	return size > PSAMPLE_SMALLEST_TREE &&
	       size > psample_room(tree->stacks.memory);
}

void psample_count_on(struct psample_tallies *tallies,
		      struct psample_count *kept,
		      const struct psample_record *sample)
{
	if (!kept) {
		kept = &tallies->spills[sample->event * PSAMPLE_NR_STATES +
					sample->state];
		kept->key.event = (uint8_t)sample->event;
		kept->key.state = (uint8_t)sample->state;
	}
	kept->count += sample->count;
	kept->weight += sample->weight;
}

static uint32_t psample_tree_add(struct psample_table *table, const void *key,
				 int full)
{
	return full ? psample_table_find(table, key) :
		      psample_table_add(table, key);
}

uint32_t psample_tree_descend(struct psample_tree *tree,
			      const struct psample_record *record, int full)
{
	struct psample_stack *stacks =
		(struct psample_stack *)tree->stacks.array.items;
	struct psample_stack key = { 0, NULL, 0, 0 };
	uint32_t id = 0;
	unsigned i;

	for (i = PSAMPLE_WITH_STACKS ? record->depth : 1; i--;
	     key.caller = id) {
		key.address = record->frames[i].address;
		key.module = psample_module_of(record->frames[i].module);
		id = PSAMPLE_WITH_STACKS && id ? stacks[id - 1].callee : 0;
		if (id && stacks[id - 1].address == key.address &&
		    stacks[id - 1].module == key.module)
			continue;
		id = psample_tree_add(&tree->stacks, &key, full);
		if (!id)
			break;
		stacks = (struct psample_stack *)tree->stacks.array.items;
		if (PSAMPLE_WITH_STACKS && key.caller)
			stacks[key.caller - 1].callee = id;
	}
	return id;
}

void psample_tree_place(struct psample_tree *tree,
			struct psample_record *record)
{
	struct psample_tree_thread thread = { record->pid, record->tid, "" };
	int full = psample_tree_is_full(tree);

	record->thread_id = 0;
	if (record->comm) {
		memcpy(thread.comm, record->comm,
		       strlen(record->comm) % sizeof(thread.comm));
		record->thread_id =
			psample_tree_add(&tree->threads, &thread, full);
	}
	record->stack_id = psample_tree_descend(tree, record, full);
}

void psample_tree_count(struct psample_tree *tree,
			struct psample_record *sample)
{
	struct psample_count_key key = { sample->thread_id, sample->stack_id,
					 (uint16_t)sample->cpu,
					 (uint8_t)sample->state,
					 (uint8_t)sample->event };
	struct psample_table *counts = &tree->counts.table;
	uint32_t id;

	id = psample_tree_add(counts, &key, psample_tree_is_full(tree));
	if (!id) {
		key.stack = sample->stack_id = 0;
		id = psample_table_add(counts, &key);
	}
	psample_count_on(&tree->counts,
			 (struct psample_count *)psample_table_at(counts, id),
			 sample);
}

const struct psample_count *
psample_count_at(const struct psample_tallies *tallies, uint32_t index)
{
	if (index < PSAMPLE_NR_SPILLS)
		return &tallies->spills[index];
	return (const struct psample_count *)psample_table_item(
		&tallies->table, index - PSAMPLE_NR_SPILLS);
}
