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
};

struct psample_module_identity {
	uint32_t path_digest;
	uint32_t contents; /* from the build ID, or the inode */
	uint32_t pid;	   /* for code without a file */
};

struct psample_module {
	struct psample_module *next;
	const char *path;	      /* which follows this structure */
	struct psample_module *namer; /* which keeps its names; NULL for none */
	struct psample_elf *elf;      /* NULL until it has been read */
	enum psample_module_kind kind;
	struct psample_module_identity identity;
	uint64_t base;	    /* of the kernel or a kernel module */
	uint64_t mapped_at; /* when it was first seen to be */
	uint64_t since;	    /* before that, its inode may have had other code */
	uint32_t inode, minor;
	uint32_t uid; /* of the process, for code without a file */

	struct psample_array functions, names; /* those met so far, in order */
	struct psample_space *unnamed; /* the others, from their starts */
	struct psample_array wanted;   /* addresses that wait for its names */
	struct psample_module *next_wanted;

	uint8_t tried;	 /* to read it */
	uint8_t missed;	 /* that failed, as we came too late */
	uint8_t swapped; /* it and another have had the same addresses */
	uint8_t marked;	 /* as in use, for psample_sweep_modules() */
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
};

struct psample_module_slot {
	struct psample_module_identity identity;
	struct psample_module *module;
};

struct psample_modules {
	struct psample_memory *memory;
	struct psample_table table; /* of slots */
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
					  const struct psample_mmap *mmap,
					  uint64_t time);

/* The module of a label or a part of the kernel; NULL without memory. */
struct psample_module *psample_module_named(struct psample_modules *modules,
					    enum psample_module_kind kind,
					    const char *name, uint64_t base);

/* Takes *@link out of their list, and frees it. Its slot stays. */
void psample_module_free(struct psample_modules *modules,
			 struct psample_module **link);
void psample_modules_free(struct psample_modules *modules);

/* Tries, once, to read the file that @pid has mapped from @start to @end. */
void psample_module_read(struct psample_modules *modules,
			 struct psample_module *module, uint32_t pid,
			 uint64_t start, uint64_t end);

#ifndef PSAMPLE_CORE
/* The user whose map of JIT code is believed for process @pid. */
uint32_t psample_owner_of(uint32_t pid);

struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
				       uint32_t pid, uint64_t start,
				       uint64_t end);

/* If @mapping has no file and lies over the program's text, it is a copy. */
struct psample_mapping;
void psample_find_moved_text(struct psample_modules *modules, uint32_t pid,
			     const struct psample_mapping *old,
			     struct psample_mapping *mapping);
#endif

/* Forgets its functions, which can be learnt again. */
void psample_module_forget(struct psample_module *module,
			   struct psample_memory *memory);

/* What to add to an address in it, for the symbols of its .namer. */
static inline uint64_t psample_base_of(const struct psample_module *module)
{
	return PSAMPLE_WHOLE ? module->base : 0;
}

/* The module whose own .path this is, as a frame's is. */
static inline struct psample_module *psample_module_of(const char *path)
{
	return (struct psample_module *)(uintptr_t)path - 1;
}

#endif
