/* Frees the modules that no mapping and no later stage has a use for. */
#include "../profile/tree.h"
#include "tracker.h"

void psample_tree_mark(const struct psample_tree *tree)
{
	const struct psample_stack *stack;
	uint32_t id;

	for (id = 1; (stack = psample_stack_at(tree, id)); id++)
		stack->module->marked = 1;
}

static void psample_mark_mapped(const struct psample_array *processes)
{
	const struct psample_process *all =
		(const struct psample_process *)processes->items;
	const struct psample_mapping *mapping;
	uint64_t at;
	uint32_t i;

	for (i = 0; i < processes->count; i++)
		for (at = 0; (mapping = psample_space_above(all[i].space, at));
		     at = mapping->end)
			mapping->module->marked = 1;
}

/* A newer module may have taken its slot. */
static void psample_unlist(struct psample_table *table,
			   const struct psample_module *module)
{
	uint32_t id = psample_table_find(table, &module->identity);
	const struct psample_module_slot *slot =
		(const struct psample_module_slot *)psample_table_at(table, id);

	if (slot && slot->module == module)
		psample_table_remove(table, id);
}

void psample_sweep_modules(struct psample_tracker *tracker)
{
	struct psample_modules *modules = &tracker->modules;
	struct psample_module **link = &modules->first, *module;

	if (modules->count <= 2 * tracker->modules_kept + 64)
		return;
	psample_mark_mapped(&tracker->tasks.processes.array);
	psample_announce(tracker->stage.next, PSAMPLE_RECORD_MARK, 0);
	while ((module = *link)) {
		/* Labels and the kernel's parts always stay. */
		if (module->marked || module->identity.pid == UINT32_MAX) {
			module->marked = 0;
			link = &module->next;
			continue;
		}
		psample_unlist(&modules->table, module);
		psample_module_free(modules, link);
	}
	tracker->modules_kept = modules->count;
}
