/* The functions of a module that samples have met, and their names. */
#include "space.h"
#include "symbols.h"

struct psample_learning {
	struct psample_module *module;
	struct psample_memory *memory;
	struct psample_function *found; /* one for each address */
	uint32_t last_name;
	void (*pause)(void *context);
	void *context;
};

/* It orders functions too, since they begin with their address. */
static int psample_compare_addresses(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return first < second ? -1 : first > second;
}

struct psample_function *
psample_function_at(const struct psample_module *module, uint64_t address)
{
	struct psample_function *functions =
		(struct psample_function *)module->functions.items;
	uint32_t low = 0, high = module->functions.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (functions[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low-- && address - functions[low].start < functions[low].size)
		return &functions[low];
	return NULL;
}

static void psample_learn_name(void *context, uint32_t index, uint64_t start,
			       uint64_t size, const char *name)
{
	struct psample_learning *learning = (struct psample_learning *)context;
	struct psample_array *names = &learning->module->names;
	uint32_t length = (uint32_t)strlen(name) + 1;

	if (learning->last_name >= names->count ||
	    strcmp((const char *)names->items + learning->last_name, name)) {
		void *copy =
			psample_array_add(learning->memory, names, 1, length);

		if (!copy)
			return;
		memcpy(copy, name, length);
		learning->last_name = names->count - length;
	}
	learning->found[index].start = start;
	learning->found[index].size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	learning->found[index].name = learning->last_name;
}

static void psample_learn_pause(void *context)
{
	struct psample_learning *learning = (struct psample_learning *)context;

	learning->pause(learning->context);
}

/* Adds each function that was found once. */
static void psample_learn_keep(const struct psample_learning *learning,
			       uint32_t count)
{
	struct psample_array *functions = &learning->module->functions;
	const struct psample_function *found = learning->found;
	uint32_t known = functions->count, i;

	for (i = 0; i < count; i++) {
		void *function = NULL;

		if (found[i].size && (!i || !found[i - 1].size ||
				      found[i].start != found[i - 1].start))
			function = psample_array_add(
				learning->memory, functions, sizeof(*found), 1);
		if (function)
			memcpy(function, &found[i], sizeof(*found));
	}
	if (functions->count > known)
		psample_sort(functions->items, functions->count, sizeof(*found),
			     psample_compare_addresses);
}

int psample_module_learn(struct psample_module *module,
			 struct psample_memory *memory,
			 struct psample_array *addresses,
			 void (*pause)(void *context), void *context)
{
	struct psample_learning learning = { module,	 memory, NULL,
					     UINT32_MAX, pause,	 context };
	struct psample_lookup lookup;
	int error;

	learning.found = (struct psample_function *)psample_alloc(
		memory, addresses->count * sizeof(*learning.found));
	if (!learning.found)
		return -ENOMEM;
	psample_sort(addresses->items, addresses->count, sizeof(uint64_t),
		     psample_compare_addresses);
	memset(&lookup, 0, sizeof(lookup));
	lookup.addresses = (const uint64_t *)addresses->items;
	lookup.count = addresses->count;
	lookup.memory = memory;
	lookup.found = psample_learn_name;
	lookup.pause = psample_learn_pause;
	lookup.context = &learning;
	if (module->elf)
		error = psample_symbols_find(module->elf, &lookup);
	else if (module->kind == PSAMPLE_KIND_KERNEL)
		error = psample_kallsyms_find(&lookup);
	else
		error = psample_jit_find(module->identity.pid, module->uid,
					 &lookup);
	psample_learn_keep(&learning, addresses->count);
	psample_free(memory, learning.found);
	return error;
}

void psample_module_forget(struct psample_module *module,
			   struct psample_memory *memory)
{
	psample_array_free(memory, &module->functions);
	psample_array_free(memory, &module->names);
	psample_space_drop(&module->unnamed, memory);
}
