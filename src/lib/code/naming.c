#include "naming.h"
#ifndef PSAMPLE_CORE
#include "lists.h"
#endif

struct psample_wanted {
	uint64_t address; /* as its namer counts */
	struct psample_module *namer;
	int taken;
};

void psample_naming_init(struct psample_naming *naming,
			 struct psample_memory *memory, struct psample_log *log)
{
	naming->log = log;
	psample_table_init(&naming->wanted, memory,
			   sizeof(struct psample_wanted),
			   offsetof(struct psample_wanted, taken));
}

const char *psample_name_at(const struct psample_module *module,
			    uint64_t address, struct psample_function *function)
{
	const struct psample_module *namer = module->namer ? module->namer :
							     module;
	const struct psample_function *all =
		(const struct psample_function *)namer->functions.items;
	uint32_t low = 0, high = namer->functions.count;

	address += module->base;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low-- || address - all[low].start >= all[low].size)
		return NULL;
	*function = all[low];
	function->start -= module->base;
	return (const char *)namer->names.items + function->name;
}

void psample_naming_want(struct psample_naming *naming,
			 const struct psample_module *module, uint64_t address)
{
	struct psample_wanted key = { address + module->base, module->namer,
				      0 };
	struct psample_function known;

	if (PSAMPLE_WITH_SYMBOLS && key.namer &&
	    !psample_name_at(module, address, &known) &&
	    !psample_table_add(&naming->wanted, &key))
		psample_tell(naming->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NAMES_FULL);
}

/* It orders functions too, since they begin with their address. */
static int psample_compare_addresses(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return first < second ? -1 : first > second;
}

static void psample_naming_found(void *context, uint32_t index, uint64_t start,
				 uint64_t size, const char *name)
{
	struct psample_naming *naming = (struct psample_naming *)context;
	struct psample_function *found =
		(struct psample_function *)naming->found.items + index;
	struct psample_array *names = &naming->module->names;
	uint32_t length = (uint32_t)strlen(name) + 1;
	const char *last =
		names->count >= length ?
			(const char *)names->items + (names->count - length) :
			"";

	/* Neighbouring addresses share their function's name. */
	if (strcmp(last, name) &&
	    !psample_array_append(naming->wanted.memory, names, name, 1,
				  length)) {
		psample_tell(naming->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NAMES_FULL);
		return;
	}
	found->start = start;
	found->size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	found->name = names->count - length;
}

/* Takes all that is wanted of the next module. Returns whether there is one. */
static int psample_naming_begin(struct psample_naming *naming)
{
	struct psample_memory *memory = naming->wanted.memory;
	struct psample_lookup *lookup = &naming->lookup;
	struct psample_wanted *wanted;
	uint32_t i;

	for (i = naming->next;
	     (wanted = (struct psample_wanted *)psample_table_item(
		      &naming->wanted, i));
	     i++) {
		if (wanted->taken ||
		    (naming->module && wanted->namer != naming->module))
			continue;
		if (!naming->module)
			naming->next = i;
		naming->module = wanted->namer;
		wanted->taken = 1;
		if (!psample_array_add(memory, &naming->found,
				       sizeof(struct psample_function), 1) ||
		    !psample_array_append(memory, &naming->addresses,
					  &wanted->address, 8, 1))
			psample_tell(naming->log, PSAMPLE_WARNING,
				     PSAMPLE_DIAG_NAMES_FULL);
	}
	psample_sort(naming->addresses.items, naming->addresses.count, 8,
		     psample_compare_addresses);
	lookup->addresses = (const uint64_t *)naming->addresses.items;
	lookup->count = naming->addresses.count;
	lookup->memory = memory;
	lookup->found = psample_naming_found;
	lookup->context = naming;
	naming->state = NULL;
	return naming->module != NULL;
}

/* Keeps each function that was found once. */
static void psample_naming_end(struct psample_naming *naming, int error)
{
	const struct psample_function *found =
		(const struct psample_function *)naming->found.items;
	struct psample_array *functions = &naming->module->functions;
	struct psample_memory *memory = naming->wanted.memory;
	uint32_t known = functions->count, i;

	for (i = 0; i < naming->addresses.count; i++)
		if (found[i].size &&
		    (!i || memcmp(&found[i], &found[i - 1], sizeof(*found))) &&
		    !psample_array_append(memory, functions, &found[i],
					  sizeof(*found), 1))
			error = -ENOMEM;
	if (functions->count > known)
		psample_sort(functions->items, functions->count, sizeof(*found),
			     psample_compare_addresses);
	if (error == -ENOMEM)
		psample_tell(naming->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NAMES_FULL);
	psample_array_free(memory, &naming->addresses);
	psample_array_free(memory, &naming->found);
	naming->module = NULL;
}

int psample_naming_step(struct psample_naming *naming)
{
	struct psample_module *module;
	int more = 0;

	if (!PSAMPLE_WITH_SYMBOLS ||
	    (!naming->module && !psample_naming_begin(naming))) {
		psample_table_free(&naming->wanted);
		naming->next = 0;
		return 0;
	}
	module = naming->module;
	if (module->elf)
		more = psample_symbols_step(module->elf, &naming->lookup,
					    &naming->state);
#ifndef PSAMPLE_CORE
	else if (module->kind == PSAMPLE_KIND_KERNEL)
		more = psample_kallsyms_step(&naming->lookup, &naming->state);
	else if ((more = psample_jit_step(module->identity.pid, module->uid,
					  &naming->lookup, &naming->state)) ==
		 -EPERM)
		psample_say(naming->log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_JIT_MAP_IGNORED, "",
			    module->identity.pid, 0);
	if (!more && module->elf && module->path[0] == '[')
		psample_name_trampolines(module->elf, &naming->lookup);
#endif
	if (more <= 0)
		psample_naming_end(naming, more);
	return 1;
}
