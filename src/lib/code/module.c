#include "space.h"
#include "../base/format.h"
#include "../base/system.h"

int psample_modules_init(struct psample_modules *modules,
			 struct psample_memory *memory)
{
	modules->memory = memory;
	psample_table_init(&modules->table, memory,
			   sizeof(struct psample_module_slot),
			   sizeof(struct psample_module_identity));
	return psample_cache_init(&modules->cache, memory);
}

/* Whether a new mapping by @pid may be of something else, or be readable. */
static int psample_module_outdated(const struct psample_module *module,
				   uint32_t pid)
{
	if (!module->elf)
		return module->missed && psample_task_exists(pid);
	/* Copying over a file keeps its inode. */
	return module->inode && !psample_file_is_intact(&module->elf->file);
}

/* A module that it makes has a .kind of PSAMPLE_KIND_UNREAD. */
static struct psample_module *
psample_module_find(struct psample_modules *modules, const char *path,
		    size_t length, uint32_t contents, uint32_t owner,
		    uint32_t pid)
{
	struct psample_module_identity identity = {
		psample_digest(1, path, length), contents, owner
	};
	struct psample_module_slot *slot =
		(struct psample_module_slot *)psample_table_get(&modules->table,
								&identity);
	struct psample_module *module;

	if (!slot)
		return NULL;
	if (slot->module && !psample_module_outdated(slot->module, pid))
		return slot->module;
	module = (struct psample_module *)psample_alloc(
		modules->memory, sizeof(*module) + length + 1);
	if (!module)
		return NULL;
	module->path = (const char *)memcpy(module + 1, path, length);
	module->kind = PSAMPLE_KIND_UNREAD;
	module->identity = identity;
	module->next = modules->first;
	modules->first = module;
	modules->count++;
	return slot->module = module;
}

static int psample_is_anonymous(const char *path)
{
	static const char starts[][10] = { "//anon",   "[anon", "[heap",
					   "[stack",   "/SYSV", "/dev/zero",
					   "/anon_hug" };
	unsigned i;

	for (i = 0; *path && i < PSAMPLE_COUNT(starts); i++)
		if (path[1] == starts[i][1] &&
		    !strncmp(path, starts[i], strlen(starts[i])))
			return 1;
	return !*path;
}

static struct psample_module *
psample_module_anonymous(struct psample_modules *modules, uint32_t pid)
{
	/* The core names no JIT code, so one module serves all processes. */
	struct psample_module *module = psample_module_find(
		modules, "[anon]", 6, 0, PSAMPLE_WHOLE ? pid : 0, pid);

	if (module && !module->tried) {
#ifndef PSAMPLE_CORE
		module->uid = psample_owner_of(pid);
		module->namer = module;
#endif
		module->kind = PSAMPLE_KIND_ANONYMOUS;
		module->tried = 1;
	}
	return module;
}

struct psample_module *psample_module_get(struct psample_modules *modules,
					  uint32_t pid,
					  const struct psample_mmap *mmap,
					  uint64_t time)
{
	size_t length = strlen(mmap->path);
	struct psample_module *module;
	uint32_t contents = psample_digest(mmap->inode, mmap->build_id,
					   mmap->build_id_size);

	if (psample_is_anonymous(mmap->path))
		return psample_module_anonymous(modules, pid);
	if (length > 10 && !strcmp(mmap->path + length - 10, " (deleted)"))
		length -= 10;
	/* Tasks of 32 and of 64 bits have different vDSOs. */
	if (mmap->path[0] == '[')
		contents = mmap->start >> 32 != 0;
	module = psample_module_find(modules, mmap->path, length, contents, 0,
				     pid);
	if (!module || module->tried)
		return module;
	module->mapped_at = time;
	module->inode = mmap->inode;
	module->minor = mmap->minor;
#ifndef PSAMPLE_CORE
	module->build_id_size = (uint8_t)mmap->build_id_size;
	if (mmap->build_id_size)
		memcpy(module->build_id, mmap->build_id, mmap->build_id_size);
#endif
	if (strncmp(mmap->path, "/memfd:", 7))
		return module;
	/* That is either a program run from memory, or a JIT's code. */
	psample_module_read(modules, module, pid, mmap->start, mmap->end);
	if (module->elf || !module->tried)
		return module;
	module->tried = module->missed = 0;
	return psample_module_anonymous(modules, pid);
}

struct psample_module *psample_module_named(struct psample_modules *modules,
					    enum psample_module_kind kind,
					    const char *name, uint64_t base)
{
	struct psample_module *module = psample_module_find(
		modules, name, strlen(name), (uint32_t)base, UINT32_MAX, 0);

	if (module) {
		module->kind = kind;
		module->base = base;
		module->tried = 1;
	}
	return module;
}

void psample_module_forget(struct psample_module *module,
			   struct psample_memory *memory)
{
	psample_array_free(memory, &module->functions);
	psample_array_free(memory, &module->names);
	psample_space_drop(&module->unnamed, memory);
}

void psample_module_free(struct psample_modules *modules,
			 struct psample_module **link)
{
	struct psample_module *module = *link;

	*link = module->next;
	modules->count--;
	if (module->elf)
		psample_file_close(&module->elf->file);
	psample_module_forget(module, modules->memory);
	psample_free(modules->memory, module->elf);
	psample_free(modules->memory, module);
}

void psample_modules_free(struct psample_modules *modules)
{
	while (modules->first)
		psample_module_free(modules, &modules->first);
	psample_table_free(&modules->table);
	psample_cache_free(&modules->cache, modules->memory);
}
