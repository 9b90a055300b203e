/* Finds the very file that a process has mapped, wherever it now is. */
#include "../base/format.h"
#include "../base/system.h"
#include "module.h"

enum {
	PSAMPLE_EXE_LINK = 24,
	PSAMPLE_PROC_PREFIX = 72 /* room for a path under /proc/PID */
};

/* The ways to a file, in the order in which they are tried. */
enum psample_way {
	PSAMPLE_BY_ROOT, /* also inside a container */
	PSAMPLE_BY_MAP,	 /* even if it was deleted; needs privilege */
	PSAMPLE_BY_EXE,	 /* likewise, for the program itself, and with none */
	PSAMPLE_BY_PATH, /* even if the process has gone */
	PSAMPLE_NR_WAYS
};

/*
 * The time from which a file is sure to have been as it is now. Its own times
 * lag by a tick or so, and some file systems for flash only keep seconds.
 */
static uint64_t psample_unchanged_since(const struct stat *status)
{
	/* In this order, a pause between the two can only add to the doubt. */
	uint64_t today = psample_now(PSAMPLE_REALTIME);
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	uint64_t changed = status->st_nlink ? PSAMPLE_FILE_TIME(status, c) :
					      PSAMPLE_FILE_TIME(status, m);

	/* On a board with no clock, files seem to come from the future. */
	if (today - changed > now)
		return 0;
	return now - (today - changed) +
	       (changed % PSAMPLE_SECOND ? 20 * PSAMPLE_MILLISECOND :
					   PSAMPLE_SECOND);
}

static int psample_is_mapped_inode(const struct psample_module *module,
				   const struct stat *status, int way)
{
	if (module->inode == (uint32_t)status->st_ino)
		return 1;
	if (way == PSAMPLE_BY_EXE || !module->inode)
		return way != PSAMPLE_BY_EXE;
	/* An overlay has a device of its own, and may renumber its files. */
	return way != PSAMPLE_BY_PATH &&
	       (status->st_dev & 255) != module->minor;
}

static const char *psample_exe_link(char link[PSAMPLE_EXE_LINK], uint32_t pid)
{
	psample_format(link, PSAMPLE_EXE_LINK, "/proc/%u/exe", pid);
	return link;
}

static int psample_is_running(const struct stat *file, uint32_t pid)
{
	struct stat program;
	char link[PSAMPLE_EXE_LINK];

	return !stat(psample_exe_link(link, pid), &program) &&
	       program.st_ino == file->st_ino;
}

static int psample_is_mapped_file(struct psample_module *module,
				  const struct psample_elf *elf, int way,
				  uint32_t pid)
{
	struct stat status;

#ifndef PSAMPLE_CORE
	if (module->build_id_size)
		return !memcmp(module->build_id, elf->build_id,
			       module->build_id_size);
#endif
	if (fstat(elf->file.fd, &status) ||
	    !psample_is_mapped_inode(module, &status, way))
		return 0;
	/* An inode can be written over, or used again, before we open it. */
	module->since = psample_unchanged_since(&status);
	/* But not that of a program, while it runs. */
	if (module->since > module->mapped_at &&
	    psample_is_running(&status, pid))
		module->since = module->mapped_at;
	/* While its next change might not show in its times, we wait. */
	module->tried = module->since <= psample_now(PSAMPLE_MONOTONIC);
	return module->tried;
}

static struct psample_elf *psample_reach_file(struct psample_modules *modules,
					      struct psample_module *module,
					      uint32_t pid, uint64_t start,
					      uint64_t end)
{
	size_t room = strlen(module->path) + PSAMPLE_PROC_PREFIX;
	struct psample_elf *elf = (struct psample_elf *)psample_alloc(
		modules->memory, sizeof(*elf) + room);
	struct stat status;
	int way;

	for (way = 0; elf && way < PSAMPLE_NR_WAYS; way++) {
		char *path = (char *)(elf + 1);

		if (way == PSAMPLE_BY_ROOT)
			psample_format(path, room, "/proc/%u/root%s", pid,
				       module->path);
		else if (way == PSAMPLE_BY_MAP)
			psample_format(path, room,
				       "/proc/%u/map_files/%llx-%llx", pid,
				       (unsigned long long)start,
				       (unsigned long long)end);
		else
			psample_exe_link(path, pid);
		memset(elf, 0, sizeof(*elf));
		if (psample_file_open(&elf->file, &modules->cache,
				      way == PSAMPLE_BY_PATH ? module->path :
							       path))
			continue;
		if (psample_elf_read(elf) ||
		    !psample_is_mapped_file(module, elf, way, pid)) {
			psample_file_close(&elf->file);
			continue;
		}
		if (!stat(module->path, &status) &&
		    status.st_ino == elf->file.inode)
			elf->file.path = module->path;
		else
			elf->file.pinned = 1;
		return elf;
	}
	psample_free(modules->memory, elf);
	return NULL;
}

void psample_module_read(struct psample_modules *modules,
			 struct psample_module *module, uint32_t pid,
			 uint64_t start, uint64_t end)
{
	struct psample_elf *elf = NULL;
	struct stat status;

	if (module->tried)
		return;
	module->tried = 1;
	if (module->path[0] == '/')
		elf = psample_reach_file(modules, module, pid, start, end);
#ifndef PSAMPLE_CORE
	else if (!strcmp(module->path, "[vdso]"))
		elf = psample_reach_vdso(modules, pid, start, end);
#endif
	if (!elf) {
		module->missed = module->tried &&
				 (!psample_task_exists(pid) ||
				  (!stat(module->path, &status) &&
				   psample_unchanged_since(&status) >
					   module->mapped_at));
		return;
	}
	module->elf = elf;
	module->namer = module;
	module->kind = PSAMPLE_KIND_ELF;
#ifndef PSAMPLE_CORE
	module->build_id_size = elf->build_id_size;
	memcpy(module->build_id, elf->build_id, sizeof(module->build_id));
#endif
}
