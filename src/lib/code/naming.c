#include "naming.h"
#include "lookup.h"
#ifndef PSAMPLE_CORE
#include "lists.h"
#endif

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
	uint32_t index =
		psample_functions_to(namer, address += psample_base_of(module));

	if (!index-- || address - all[index].start >= all[index].size)
		return NULL;
	*function = all[index];
	function->start -= psample_base_of(module);
	return (const char *)namer->names.items + function->name;
}

static void psample_naming_full(const struct psample_naming *naming)
{
	psample_tell(naming->log, PSAMPLE_WARNING, PSAMPLE_DIAG_NAMES_FULL);
}

void psample_naming_want(struct psample_naming *naming,
			 const struct psample_module *module, uint64_t address)
{
	struct psample_module *namer = module->namer;
	struct psample_function known;

	if (!PSAMPLE_WITH_SYMBOLS || !namer ||
	    psample_name_at(module, address, &known))
		return;
	address += psample_base_of(module);
	if (!psample_array_append(naming->memory, &namer->wanted, &address, 8,
				  1)) {
		psample_naming_full(naming);
	} else if (namer->wanted.count == 1) {
		namer->next_wanted = naming->wanted;
		naming->wanted = namer;
	}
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
	    !psample_array_append(naming->memory, names, name, 1, length)) {
		psample_naming_full(naming);
		return;
	}
	found->start = start;
	found->size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	found->name = names->count - length;
}

/* Each phase does one item at a time, and returns whether there was one. */

/* Counts the addresses that differ, and makes room for what they will find. */
static int psample_naming_sift(struct psample_naming *naming)
{
	uint64_t *addresses = (uint64_t *)naming->addresses.items;
	uint32_t i = naming->done, count = naming->found.count;

	if (i == naming->addresses.count)
		return 0;
	addresses[count] = addresses[i];
	if ((!count || addresses[count - 1] != addresses[i]) &&
	    !psample_array_add(naming->memory, &naming->found,
			       sizeof(struct psample_function), 1))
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

	if (naming->done >= naming->found.count)
		return 0;
	found += naming->done;
	if (!found->size ||
	    (naming->done && !memcmp(found, found - 1, sizeof(*found))))
		return 1;
	index = psample_functions_to(naming->module, found->start);
	if (!psample_array_add(naming->memory, functions, sizeof(*found), 1)) {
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
		lookup->count = naming->found.count;
		lookup->memory = naming->memory;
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
	case PSAMPLE_SORTING:
		return psample_sort_step((uint64_t *)naming->addresses.items,
					 naming->addresses.count, naming->done);
	case PSAMPLE_SIFTING:
		return psample_naming_sift(naming);
	case PSAMPLE_LOOKING_UP:
		return naming->found.count && psample_naming_look_up(naming);
	default:
		return psample_naming_keep(naming);
	}
}

int psample_naming_step(struct psample_naming *naming)
{
	if (!PSAMPLE_WITH_SYMBOLS || (!naming->module && !naming->wanted))
		return 0;
	if (!naming->module) {
		naming->module = naming->wanted;
		naming->wanted = naming->module->next_wanted;
		naming->addresses = naming->module->wanted;
		memset(&naming->module->wanted, 0, sizeof(naming->addresses));
		naming->phase = PSAMPLE_SORTING;
	}
	while (psample_naming_advance(naming))
		if (!(++naming->done % PSAMPLE_NAMES_PER_STEP) ||
		    naming->phase == PSAMPLE_LOOKING_UP)
			return 1;
	naming->done = 0;
	if (naming->phase == PSAMPLE_KEEPING) {
		psample_array_free(naming->memory, &naming->addresses);
		psample_array_free(naming->memory, &naming->found);
		naming->module = NULL;
	} else {
		naming->phase = (enum psample_naming_phase)(naming->phase + 1);
	}
	return 1;
}
