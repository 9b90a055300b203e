/* Learning the names of addresses: a job that is advanced in bounded steps. */
#ifndef PSAMPLE_CODE_NAMING_H
#define PSAMPLE_CODE_NAMING_H

#include "../base/log.h"
#include "module.h"
#include "symbols.h"

enum psample_naming_phase {
	PSAMPLE_SORTING, /* all that is wanted of one module */
	PSAMPLE_SIFTING,
	PSAMPLE_LOOKING_UP,
	PSAMPLE_KEEPING /* what was found */
};

struct psample_naming {
	struct psample_log *log;
	struct psample_memory *memory;
	struct psample_module *wanted; /* the first whose names are */

	/* The batch that is being looked up, unless .module is NULL. */
	struct psample_module *module;
	enum psample_naming_phase phase;
	uint32_t done; /* of that phase */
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
