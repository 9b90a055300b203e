#include "search.h"

#include <dirent.h>
#include <elf.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "debuginfod.h"
#include "kernel.h"
#include "lib/base/format.h"
#include "progress.h"
#include "source.h"
#include "unpack.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum {
	HAS_HEADERS = 1,
	HAS_MINIDEBUGINFO = 2,
	HAS_LINES = 4,
	HAS_SYMBOLS = 8
};

struct search {
	struct profile *profile;
	struct source *source;
	struct sites *sites;
	struct finding *findings;
	struct psample_array orphans; /* debug files with no build ID */
	unsigned nr_files;
	char path[PATH_MAX];
};

/* A separate debug file has the sections of its code, but not their bytes. */
static bool has_code(struct psample_elf *elf)
{
	struct psample_section text;

	return psample_elf_find_section(elf, ".text", &text) ||
	       text.type != SHT_NOBITS;
}

static unsigned worth_of(struct source *source)
{
	unsigned worth = HAS_HEADERS;

	if (source_has_section(source, ".symtab"))
		worth |= HAS_SYMBOLS;
	else if (source_has_section(source, ".gnu_debugdata"))
		worth |= HAS_MINIDEBUGINFO;
	return source_has_lines(source) ? worth | HAS_LINES : worth;
}

static void count_agreement(void *agreed, const struct site *site,
			    uint64_t start, const char *name)
{
	(void)name;
	*(uint32_t *)agreed += site->address == start;
}

/* Whether the functions that the board knew start where this file has them. */
static bool agrees_with_board(struct search *search, uint32_t id)
{
	struct profile *profile = search->profile;
	const struct sites *sites = &search->sites[id];
	struct frame *starts =
		profile_alloc(profile, sites->count + 1, sizeof(*starts));
	struct sites known = { profile_alloc(profile, sites->count + 1,
					     sizeof(*known.items)),
			       0 };
	uint32_t agreed = 0;

	for (uint32_t i = 0; i < sites->count; i++) {
		if (!sites->items[i].frame->name)
			continue;
		starts[i].address = sites->items[i].frame->start;
		known.items[known.count++].frame = &starts[i];
	}
	if (source_locate(search->source, module_at(profile, id), &known))
		source_find(search->source, &known, count_agreement, &agreed);
	psample_free(&profile->memory, known.items);
	psample_free(&profile->memory, starts);
	/* kallsyms also lists labels inside functions written in assembly. */
	return agreed >= known.count - known.count / 10;
}

/* Go's linker puts the section headers in the text, and strip blanks them. */
static uint32_t checksum_after_strip(struct source *source)
{
	struct psample_elf elf = source->elf;
	size_t size = elf.file.size;
	size_t headers = elf.nr_sections * (16 + 6 * (size_t)elf.word);
	uint32_t checksum;
	uint8_t *image;

	if (elf.sections > size || headers > size - elf.sections)
		return 0;
	image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE,
		     elf.file.fd, 0);
	if (image == MAP_FAILED)
		return 0;
	memset(image + elf.sections, 0, headers);
	psample_file_wrap(&elf.file, &source->cache, image, size);
	elf.summed = elf.checksum = 0;
	checksum = psample_elf_checksum(&elf);
	munmap(image, size);
	return checksum;
}

/* Then equal code proves too little: the two may differ in names alone. */
static bool shared_its_path(struct profile *profile,
			    const struct module *module)
{
	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		const struct module *other = module_at(profile, id);

		if (other->path == module->path &&
		    other->stamp != module->stamp)
			return true;
	}
	return false;
}

static bool is_same_build(struct search *search, uint32_t id)
{
	const struct module *module = module_at(search->profile, id);
	struct psample_elf *elf = &search->source->elf;
	const struct psample_span *text = psample_elf_text(elf);

	if (module->machine && module->machine != elf->machine)
		return false;
	if (module->build_id_size)
		return module->build_id_size == elf->build_id_size &&
		       !memcmp(module->build_id, elf->build_id,
			       elf->build_id_size) &&
		       (module->kind != PSAMPLE_KIND_UNREAD || has_code(elf));
	if (is_kernel(module))
		return kernel_file_fits(elf, search->source->path, module) &&
		       agrees_with_board(search, id);
	if (!strcmp(search->source->path, module->path) &&
	    module->stamp != (uint32_t)elf->file.modified &&
	    shared_its_path(search->profile, module))
		return false;
	return module->kind == PSAMPLE_KIND_ELF && text &&
	       text->address == module->text_address &&
	       text->size == module->text_size &&
	       (psample_elf_checksum(elf) == module->checksum ||
		checksum_after_strip(search->source) == module->checksum);
}

static const char *open_path(const struct search *search)
{
	return profile_format(search->profile, "%s", search->source->path);
}

static void read_link(struct search *search, struct finding *finding)
{
	struct psample_elf *elf = &search->source->elf;
	struct psample_section section;
	struct psample_cursor cur;
	char name[NAME_MAX + 2];
	size_t length;

	if (psample_elf_find_section(elf, ".gnu_debuglink", &section))
		return;
	cur = psample_elf_cursor(elf, section.span.offset, section.span.size);
	length = psample_get_string(&cur, name, sizeof(name));
	psample_skip(&cur, 3 - length % 4);
	finding->link_checksum = (uint32_t)psample_get(&cur, 4);
	finding->link = profile_string(search->profile, name, length);
	finding->linker = open_path(search);
}

/* Takes the open file, which is of the module's build. */
static void take(struct search *search, struct finding *finding)
{
	struct psample_elf *elf = &search->source->elf;
	unsigned worth = worth_of(search->source);

	if (has_code(elf) && (!finding->code || worth > finding->worth))
		finding->code = open_path(search);
	if (worth > finding->worth) {
		finding->worth = worth;
		finding->symbols = open_path(search);
	}
	if (!finding->link)
		read_link(search, finding);
}

static bool is_complete(const struct finding *finding)
{
	return finding->worth == (HAS_HEADERS | HAS_LINES | HAS_SYMBOLS);
}

/* A kernel has thousands of modules, and unpacking one takes a while. */
static bool is_worth_opening(const struct search *search)
{
	if (!is_compressed_module(search->path))
		return true;
	FOR_EACH(const struct module, module, &search->profile->modules)
		if (is_named_after(search->path, module->path))
			return true;
	return false;
}

static void offer_to_all(struct search *search)
{
	struct profile *profile = search->profile;
	struct psample_elf *elf = &search->source->elf;
	const char *name = base_name(search->path);

	progress_show("searching files", ++search->nr_files, 0);
	if (!is_worth_opening(search) ||
	    !source_open(search->source, search->path))
		return;
	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		struct finding *finding = &search->findings[id];

		if (is_same_build(search, id))
			take(search, finding);
		else if (!strcmp(name, base_name(module_at(profile, id)->path)))
			finding->rival = open_path(search);
	}
	if (!elf->build_id_size && elf->type != ET_REL && !has_code(elf))
		*(const char **)profile_append(profile, &search->orphans,
					       sizeof(char *)) =
			open_path(search);
}

/* Most of a build tree, which is slow to open from a cold disk. */
static bool is_source_or_object(const char *name)
{
	static const char *const endings[] = { ".c",   ".h", ".cc",
					       ".cpp", ".o", ".cmd" };
	const char *ending = strrchr(name, '.');

	for (unsigned i = 0; ending && i < PSAMPLE_COUNT(endings); i++)
		if (!strcmp(ending, endings[i]))
			return true;
	return false;
}

/* A sysroot that serves as a chroot has these mounted inside. */
static bool is_kernel_interface(DIR *folder)
{
	struct statfs system;

	return !fstatfs(dirfd(folder), &system) &&
	       (system.f_type == PROC_SUPER_MAGIC ||
		system.f_type == SYSFS_MAGIC);
}

static bool is_folder(const struct dirent *entry, const char *path)
{
	struct stat status;

	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_DIR;
	return !lstat(path, &status) && S_ISDIR(status.st_mode);
}

/* Links to folders are not followed: in a root file system they lead out. */
static void walk(struct search *search)
{
	size_t length = strlen(search->path);
	DIR *folder = opendir(search->path);
	const struct dirent *entry;
	bool skip;

	if (!folder) {
		offer_to_all(search);
		return;
	}
	skip = is_kernel_interface(folder);
	while (!skip && (entry = readdir(folder))) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, "..") ||
		    length + strlen(name) + 2 > sizeof(search->path))
			continue;
		search->path[length] = '/';
		memcpy(search->path + length + 1, name, strlen(name) + 1);
		if (is_folder(entry, search->path))
			walk(search);
		else if (!is_source_or_object(name))
			offer_to_all(search);
	}
	closedir(folder);
}

static uint32_t file_checksum(struct psample_file *file)
{
	const uint8_t *bytes;
	uint32_t checksum = 0;
	size_t size;

	for (size_t at = 0; (bytes = psample_file_peek(file, at, &size));
	     at += size)
		checksum = psample_crc32(checksum, bytes, size);
	return checksum;
}

static PSAMPLE_PRINTF(3) void try_path(struct search *search, uint32_t id,
				       const char *format, ...)
{
	const struct module *module = module_at(search->profile, id);
	struct finding *finding = &search->findings[id];
	va_list args;

	va_start(args, format);
	psample_vsformat(search->path, sizeof(search->path), format, args);
	va_end(args);
	if ((is_complete(finding) && finding->code) ||
	    !source_open(search->source, search->path))
		return;
	/* With no build ID, only the link's checksum vouches for it. */
	if (is_same_build(search, id) ||
	    (!module->build_id_size && finding->link &&
	     file_checksum(&search->source->elf.file) ==
		     finding->link_checksum))
		take(search, finding);
}

static void follow_link(struct search *search, uint32_t id)
{
	const char *link = search->findings[id].link;
	const char *linker = search->findings[id].linker;
	const char *original = module_at(search->profile, id)->path;
	int folder = (int)(base_name(linker) - linker);

	try_path(search, id, "%.*s%s", folder, linker, link);
	try_path(search, id, "%.*s.debug/%s", folder, linker, link);
	try_path(search, id, DEBUG_ROOT "%.*s%s",
		 (int)(base_name(original) - original), original, link);
	for (uint32_t i = 0; i < search->orphans.count; i++) {
		const char *orphan = ((const char **)search->orphans.items)[i];

		if (!strcmp(base_name(orphan), link))
			try_path(search, id, "%s", orphan);
	}
}

static void try_usual_places(struct search *search, uint32_t id)
{
	const struct module *module = module_at(search->profile, id);
	const char *hex = build_id_text(search->profile, module);

	if (module->path[0] == '/')
		try_path(search, id, "%s", module->path);
	if (hex[0])
		try_path(search, id, DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex,
			 hex + 2);
	if (module->kind == PSAMPLE_KIND_KERNEL && module->release)
		try_path(search, id, DEBUG_ROOT "/boot/vmlinux-%s",
			 module->release);
	if (search->findings[id].link)
		follow_link(search, id);
}

static void try_servers(struct search *search, uint32_t id)
{
	const char *path = debuginfod_find(search->profile,
					   module_at(search->profile, id),
					   "debuginfo", NULL);

	if (path)
		try_path(search, id, "%s", path);
}

/* Distributions keep a kernel's modules, and debug files, in such folders. */
static void walk_kernel_folders(struct search *search, const char *root,
				bool for_modules)
{
	const char *done = NULL;

	FOR_EACH(struct module, module, &search->profile->modules) {
		const char *release = module->release;

		if (!release || release == done || strchr(release, '/') ||
		    release[0] < '0' || release[0] > '9' ||
		    (for_modules && module->kind != PSAMPLE_KIND_KERNEL_MODULE))
			continue;
		psample_format(search->path, sizeof(search->path),
			       "%s/lib/modules/%s", root, release);
		walk(search);
		done = release;
	}
}

struct finding *search_files(struct profile *profile,
			     const struct names_options *options)
{
	struct sites *sites = sites_by_module(profile);
	struct source source;
	uint32_t nr_modules = profile->modules.array.count;
	struct search search = { .profile = profile,
				 .source = &source,
				 .sites = sites };

	source_init(&source, profile);
	search.findings =
		profile_alloc(profile, nr_modules + 1, sizeof(struct finding));
	for (unsigned i = 0; i < options->symbol_dirs.count; i++) {
		psample_format(search.path, sizeof(search.path), "%s",
			       options->symbol_dirs.paths[i]);
		walk(&search);
	}
	walk_kernel_folders(&search, DEBUG_ROOT, false);
	walk_kernel_folders(&search, "", true);
	for (uint32_t id = 1; id <= nr_modules; id++) {
		try_usual_places(&search, id);
		if (sites[id].count && !is_complete(&search.findings[id]) &&
		    (options->inlines || !all_named(&sites[id])))
			try_servers(&search, id);
	}
	psample_array_free(&profile->memory, &search.orphans);
	progress_hide();
	source_free(&source);
	sites_free(profile, sites);
	return search.findings;
}
