/* ELF code that lies in memory: the vDSO, and programs in huge pages. */
#include "../base/format.h"
#include "../base/machine.h"
#include "../base/system.h"
#include "lists.h"
#include "space.h"

enum {
	PSAMPLE_AT_VDSO = 33,
	PSAMPLE_ET_EXEC = 2,
	PSAMPLE_FIELDS_BEFORE_CODE = 24, /* in "stat", from the name on */
	PSAMPLE_MAX_VDSO = 1 << 16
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

struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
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

void psample_name_trampolines(struct psample_elf *elf,
			      const struct psample_lookup *lookup)
{
	uint32_t i;

	if (PSAMPLE_NATIVE != PSAMPLE_MIPS)
		return;
	for (i = 0; i < 2 * lookup->count; i++) {
		uint64_t start = (lookup->addresses[i / 2] / 4 - i % 2) * 4;
		struct psample_cursor code = psample_elf_at(elf, start);
		uint64_t load = psample_get(&code, 4); /* li v0, NUMBER */

		if (load == 0x24021017 || load == 0x24021061)
			lookup->found(lookup->context, i / 2, start, 8,
				      load == 0x24021017 ?
					      "__vdso_sigreturn" :
					      "__vdso_rt_sigreturn");
	}
}

/* The program, if /proc has its text, from *@start on, under @mapping. */
static struct psample_module *
psample_program_under(struct psample_modules *modules, uint32_t pid,
		      const struct psample_mapping *mapping, uint64_t *start)
{
	struct psample_mmap mmap = { 0, 0, 0, "", NULL, 0, 0, 0 };
	char name[24], text[512];
	struct stat status;
	const char *at;
	int i;

	psample_format(name, sizeof(name), "/proc/%u/stat", pid);
	psample_read_file(name, text, sizeof(text));
	at = strrchr(text, ')');
	for (i = 0; at && i < PSAMPLE_FIELDS_BEFORE_CODE; i++)
		at = strchr(at + 1, ' ');
	psample_format(name, sizeof(name), "/proc/%u/exe", pid);
	if (!at || (*start = psample_parse(&at, 10)) >= mapping->end ||
	    psample_parse(&at, 10) <= mapping->start || stat(name, &status))
		return NULL;
	memset(text, 0, sizeof(text));
	psample_syscall(SYS_readlinkat, 0L, name, text, sizeof(text) - 1);
	mmap.path = text;
	mmap.inode = (uint32_t)status.st_ino;
	mmap.minor = status.st_dev & 255;
	return psample_module_get(modules, pid, &mmap,
				  psample_now(PSAMPLE_MONOTONIC));
}

void psample_find_moved_text(struct psample_modules *modules, uint32_t pid,
			     const struct psample_mapping *old,
			     struct psample_mapping *mapping)
{
	const struct psample_elf *elf = old ? old->module->elf : NULL;
	struct psample_module *program;
	uint64_t start;

	/* A library may have been unloaded, and its place taken by a JIT. */
	if (elf && (elf->interpreter || elf->type == PSAMPLE_ET_EXEC)) {
		mapping->module = old->module;
		mapping->offset = old->offset + mapping->start - old->start;
		return;
	}
	program = psample_program_under(modules, pid, mapping, &start);
	if (program)
		psample_module_read(modules, program, pid, 0, 0);
	if (program && program->elf && psample_elf_text(program->elf)) {
		mapping->module = program;
		mapping->offset = psample_elf_text(program->elf)->offset +
				  mapping->start - start;
	}
}
