/* Finds the very file that a process has mapped, wherever it now is. */
#include "../base/format.h"
#include "../base/system.h"
#include "module.h"

enum {
	PSAMPLE_AT_VDSO = 33,
	PSAMPLE_MAX_VDSO = 1 << 16,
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

/* Our own vDSO, and its size, which ends with its section headers. */
static const uint8_t *psample_own_vdso(size_t *size)
{
	unsigned long vector[128] = { 0 }, *pair, sections;
	const uint8_t *image;
	uint16_t table[2];

	psample_read_file("/proc/self/auxv", (char *)vector,
			  sizeof(vector) - 2 * sizeof(long));
	for (pair = vector; pair[0] && pair[0] != PSAMPLE_AT_VDSO; pair += 2)
		;
	image = (const uint8_t *)pair[1];
	if (!pair[0] || !image)
		return NULL;
	memcpy(&sections, image + 24 + 2 * sizeof(long), sizeof(sections));
	memcpy(table, image + 34 + 3 * sizeof(long), sizeof(table));
	*size = sections + (size_t)table[0] * table[1];
	return image;
}

static struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
					      uint32_t pid, uint64_t start,
					      uint64_t end)
{
	size_t size =
		(size_t)PSAMPLE_MIN(end - start, (uint64_t)PSAMPLE_MAX_VDSO);
	const uint8_t *image = NULL;
	struct psample_elf *elf;

	if ((start >> 32 != 0) == (sizeof(long) == 8))
		image = psample_own_vdso(&size);
	elf = (struct psample_elf *)psample_alloc(
		modules->memory, sizeof(*elf) + (image ? 0 : size));
	if (!elf)
		return NULL;
	if (!image) {
		image = (const uint8_t *)(elf + 1);
		size = psample_read_memory(pid, start, elf + 1, size);
	}
	psample_file_wrap(&elf->file, &modules->cache, image, size);
	if (!psample_elf_read(elf))
		return elf;
	psample_free(modules->memory, elf);
	return NULL;
}

static int psample_is_mapped_file(const struct psample_module *module,
				  const struct psample_elf *elf,
				  enum psample_way way)
{
	struct stat status;

	if (module->build_id_size)
		return !memcmp(module->build_id, elf->build_id,
			       module->build_id_size);
	if (module->inode == (uint32_t)elf->file.inode)
		return 1;
	if (way == PSAMPLE_BY_EXE || !module->inode)
		return way != PSAMPLE_BY_EXE;
	/* An overlay has a device of its own, and may renumber its files. */
	return way != PSAMPLE_BY_PATH && !fstat(elf->file.fd, &status) &&
	       (status.st_dev & 255) != module->minor;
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
			psample_format(path, room, "/proc/%u/exe", pid);
		memset(elf, 0, sizeof(*elf));
		if (psample_file_open(&elf->file, &modules->cache,
				      way == PSAMPLE_BY_PATH ? module->path :
							       path))
			continue;
		if (psample_elf_read(elf) ||
		    !psample_is_mapped_file(module, elf,
					    (enum psample_way)way)) {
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

	if (module->tried)
		return;
	module->tried = 1;
	if (module->path[0] == '/')
		elf = psample_reach_file(modules, module, pid, start, end);
	else if (!strcmp(module->path, "[vdso]"))
		elf = psample_reach_vdso(modules, pid, start, end);
	if (!elf) {
		module->missed = !psample_task_exists(pid);
		return;
	}
	module->elf = elf;
	module->kind = PSAMPLE_KIND_ELF;
	module->build_id_size = elf->build_id_size;
	memcpy(module->build_id, elf->build_id, sizeof(module->build_id));
}
