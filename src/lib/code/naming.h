/* Learning the names of addresses: a job that is advanced in bounded steps. */
#ifndef PSAMPLE_CODE_NAMING_H
#define PSAMPLE_CODE_NAMING_H

#include "../base/log.h"
#include "module.h"
#include "symbols.h"

/* What the job does with the addresses that are wanted of one module. */
enum psample_naming_phase {
	PSAMPLE_SORTING,
	PSAMPLE_SIFTING,    /* drops repeats */
	PSAMPLE_LOOKING_UP, /* in its symbol tables */
	PSAMPLE_KEEPING	    /* adds what was found to the module */
};

struct psample_naming {
	struct psample_log *log;
	struct psample_memory *memory;
	struct psample_module *wanted; /* a list of those that wait */

	/* The batch that is being looked up, unless .module is NULL. */
	struct psample_module *module;
	enum psample_naming_phase phase;
	uint32_t done; /* items, in that phase */
	struct psample_array addresses, found;
	struct psample_lookup lookup;
	void *state;
};

/* Between jobs, asks for a name, unless it is known or there is none. */
void psample_naming_want(struct psample_naming *naming,
			 const struct psample_module *module, uint64_t address);

/* Returns whether there is more to do. Only then does the job hold memory. */
int psample_naming_step(struct psample_naming *naming);

/* The name around @address, if it has been learnt, and where it lies. */
const char *psample_name_at(const struct psample_module *module,
			    uint64_t address,
			    struct psample_function *function);

#endif
