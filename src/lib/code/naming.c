#include "naming.h"
#include "lookup.h"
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

/* How many of its known functions start at or before @address. */
static uint32_t psample_functions_to(const struct psample_module *namer,
				     uint64_t address)
{
	const struct psample_function *all =
		(const struct psample_function *)namer->functions.items;
	uint32_t low = 0, high = namer->functions.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const char *psample_name_at(const struct psample_module *module,
			    uint64_t address, struct psample_function *function)
{
	const struct psample_module *namer = module->namer ? module->namer :
							     module;
	const struct psample_function *all =
		(const struct psample_function *)namer->functions.items;
	uint32_t index = psample_functions_to(namer, address += module->base);

	if (!index-- || address - all[index].start >= all[index].size)
		return NULL;
	*function = all[index];
	function->start -= module->base;
	return (const char *)namer->names.items + function->name;
}

static void psample_naming_full(const struct psample_naming *naming)
{
	psample_tell(naming->log, PSAMPLE_WARNING, PSAMPLE_DIAG_NAMES_FULL);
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
		psample_naming_full(naming);
}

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
		psample_naming_full(naming);
		return;
	}
	found->start = start;
	found->size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	found->name = names->count - length;
}

/* Each phase does one item at a time, and returns whether there was one. */

static int psample_naming_gather(struct psample_naming *naming)
{
	struct psample_memory *memory = naming->wanted.memory;
	struct psample_wanted *wanted =
		(struct psample_wanted *)psample_table_item(
			&naming->wanted, naming->next + naming->done);

	if (!wanted || wanted->taken || wanted->namer != naming->module)
		return wanted != NULL;
	wanted->taken = 1;
	if (!psample_array_add(memory, &naming->found,
			       sizeof(struct psample_function), 1) ||
	    !psample_array_append(memory, &naming->addresses, &wanted->address,
				  8, 1))
		psample_naming_full(naming);
	return 1;
}

/* Keeps each function that was found once, and in order. */
static int psample_naming_keep(struct psample_naming *naming)
{
	const struct psample_function *found =
		(const struct psample_function *)naming->found.items;
	struct psample_array *functions = &naming->module->functions;
	struct psample_function *place;
	uint32_t index;

	if (naming->done >= naming->addresses.count)
		return 0;
	found += naming->done;
	if (!found->size ||
	    (naming->done && !memcmp(found, found - 1, sizeof(*found))))
		return 1;
	index = psample_functions_to(naming->module, found->start);
	if (!psample_array_add(naming->wanted.memory, functions, sizeof(*found),
			       1)) {
		psample_naming_full(naming);
		return 0;
	}
	place = (struct psample_function *)functions->items + index;
	memmove(place + 1, place,
		(functions->count - 1 - index) * sizeof(*place));
	*place = *found;
	return 1;
}

static int psample_naming_look_up(struct psample_naming *naming)
{
	struct psample_lookup *lookup = &naming->lookup;
	struct psample_module *module = naming->module;
	int more = 0;

	if (!naming->done) {
		lookup->addresses = (const uint64_t *)naming->addresses.items;
		lookup->count = naming->addresses.count;
		lookup->memory = naming->wanted.memory;
		lookup->found = psample_naming_found;
		lookup->context = naming;
		naming->state = NULL;
	}
	if (module->elf)
		more = psample_symbols_step(module->elf, lookup,
					    &naming->state);
#ifndef PSAMPLE_CORE
	else if (module->kind == PSAMPLE_KIND_KERNEL)
		more = psample_kallsyms_step(lookup, &naming->state);
	else if ((more = psample_jit_step(module->identity.pid, module->uid,
					  lookup, &naming->state)) == -EPERM)
		psample_say(naming->log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_JIT_MAP_IGNORED, "",
			    module->identity.pid, 0);
	if (!more && module->elf && module->path[0] == '[')
		psample_name_trampolines(module->elf, lookup);
#endif
	if (more == -ENOMEM)
		psample_naming_full(naming);
	return more > 0;
}

static int psample_naming_advance(struct psample_naming *naming)
{
	switch (naming->phase) {
	case PSAMPLE_GATHERING:
		return psample_naming_gather(naming);
	case PSAMPLE_SORTING:
		return psample_sort_step(naming->addresses.items,
					 naming->addresses.count, 8,
					 psample_compare_addresses,
					 naming->done);
	case PSAMPLE_LOOKING_UP:
		return psample_naming_look_up(naming);
	default:
		return psample_naming_keep(naming);
	}
}

/* Turns to the next module that is wanted. Returns whether there is one. */
static int psample_naming_begin(struct psample_naming *naming)
{
	const struct psample_wanted *wanted;

	while ((wanted = (const struct psample_wanted *)psample_table_item(
			&naming->wanted, naming->next)) &&
	       wanted->taken)
		naming->next++;
	naming->module = wanted ? wanted->namer : NULL;
	naming->phase = PSAMPLE_GATHERING;
	return wanted != NULL;
}

int psample_naming_step(struct psample_naming *naming)
{
	if (!PSAMPLE_WITH_SYMBOLS ||
	    (!naming->module && !psample_naming_begin(naming))) {
		psample_table_free(&naming->wanted);
		naming->next = 0;
		return 0;
	}
	while (psample_naming_advance(naming))
		if (!(++naming->done % PSAMPLE_NAMES_PER_STEP) ||
		    naming->phase == PSAMPLE_LOOKING_UP)
			return 1;
	naming->done = 0;
	if (naming->phase == PSAMPLE_KEEPING) {
		psample_array_free(naming->wanted.memory, &naming->addresses);
		psample_array_free(naming->wanted.memory, &naming->found);
		naming->module = NULL;
	} else {
		naming->phase = (enum psample_naming_phase)(naming->phase + 1);
	}
	return 1;
}
