/* Modules: the programs, libraries and other code that addresses lie in. */
#ifndef PSAMPLE_CODE_MODULE_H
#define PSAMPLE_CODE_MODULE_H

#include "../base/mmap.h"
#include "../base/table.h"
#include "elf.h"

struct psample_function {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset in its module's .names */
	uint32_t mark; /* for the caller */
};

struct psample_module_identity {
	uint32_t path_crc;
	uint32_t contents; /* from the build ID, or the inode */
	uint32_t pid;	   /* for code without a file */
};

struct psample_module {
	struct psample_module *next;
	const char *path;
	struct psample_elf *elf; /* NULL until it has been read */
	enum psample_module_kind kind;
	struct psample_module_identity identity;
	uint64_t base; /* of the kernel or a kernel module */
	uint32_t inode, minor;
	uint32_t uid; /* of the process, for code without a file */

	struct psample_array functions, names; /* those met so far, in order */
	struct psample_space *unnamed;	    /* the others, from their starts */
	uint64_t looked_up_at, lookup_cost; /* for the caller */

	uint8_t tried;	 /* to read it */
	uint8_t missed;	 /* that failed, and its process had gone */
	uint8_t retired; /* new mappings get a newer module */
	uint8_t marked;	 /* as in use, for psample_modules_sweep() */
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
};

struct psample_modules {
	struct psample_memory *memory;
	struct psample_table table; /* from identities to modules */
	struct psample_module *first;
	uint32_t count;
	struct psample_cache cache;
};

/* Returns 0 or -ENOMEM. */
int psample_modules_init(struct psample_modules *modules,
			 struct psample_memory *memory);

/* The module that process @pid has mapped like that; NULL without memory. */
struct psample_module *psample_module_get(struct psample_modules *modules,
					  uint32_t pid,
					  const struct psample_mmap *mmap);

/* The same for a label or a part of the kernel. */
struct psample_module *psample_module_named(struct psample_modules *modules,
					    enum psample_module_kind kind,
					    const char *name, uint64_t base);

/* Frees the modules that are not marked, and takes the marks off the rest. */
void psample_modules_sweep(struct psample_modules *modules);
void psample_modules_free(struct psample_modules *modules);

/* reach.c: tries, once, to read what @pid has mapped from @start to @end. */
void psample_module_read(struct psample_modules *modules,
			 struct psample_module *module, uint32_t pid,
			 uint64_t start, uint64_t end);

/* functions.c: the function around @address, if it has been learnt. */
struct psample_function *
psample_function_at(const struct psample_module *module, uint64_t address);

/*
 * Learns the functions around @addresses, which it sorts. The kernel's module
 * stands for its modules too, and takes run-time addresses. Reading names
 * can be slow, so @pause is called now and then. Returns 0 or -errno.
 */
int psample_module_learn(struct psample_module *module,
			 struct psample_memory *memory,
			 struct psample_array *addresses,
			 void (*pause)(void *context), void *context);
void psample_module_forget(struct psample_module *module,
			   struct psample_memory *memory);

static inline const char *
psample_function_name(const struct psample_module *module,
		      const struct psample_function *function)
{
	return (const char *)module->names.items + function->name;
}

#endif
