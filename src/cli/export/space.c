#include "space.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/names/source.h"
#include "extent.h"
#include "stub.h"

#define DEBUG_FOLDER "/usr/lib/debug/"

struct symbol {
	uint32_t module, function;
	/* The key ends here. */
	uint32_t offset;
};

/* A file with the module's code, from which perf will get to all its names. */
static const char *own_file(struct source *source, const struct module *module)
{
	const char *path = module->symbol_file;
	bool has_debug_file =
		path && !strncmp(path, DEBUG_FOLDER, strlen(DEBUG_FOLDER));
	struct psample_elf *elf = &source->elf;
	const struct psample_span *text;
	struct psample_section symbols;

	if (has_debug_file)
		path = module->path;
	if (!path || module->kind != PSAMPLE_KIND_ELF ||
	    !source_open(source, path))
		return NULL;
	text = psample_elf_text(elf);
	if (!text || text->size != module->text_size ||
	    text->offset != module->text_offset ||
	    memcmp(elf->build_id, module->build_id, module->build_id_size))
		return NULL;
	if (!has_debug_file &&
	    psample_elf_find_section(elf, ".symtab", &symbols))
		return NULL;
	return path;
}

/* perf may run in another folder. */
static const char *absolute(struct profile *profile, const char *path)
{
	char *full = realpath(path, NULL);

	if (full)
		path = profile_string(profile, full, strlen(full));
	free(full);
	return path;
}

static const char *make_folder(struct profile *profile, const char *output)
{
	const char *path = profile_format(profile, "%s.names", output);
	struct stat status;

	if (mkdir(path, 0700) && errno != EEXIST)
		die(STATUS_FAILURE, "cannot make %s: %s; choose another -o",
		    path, strerror(errno));
	if (lstat(path, &status) || !S_ISDIR(status.st_mode) ||
	    status.st_uid != geteuid())
		die(STATUS_FAILURE,
		    "%s is not a folder of yours; remove it, or choose another -o",
		    path);
	say("perf will read some names from %s; keep that folder", path);
	return absolute(profile, path);
}

/* perf shows a module by its file's name, and "NAME.ko" as "[NAME]". */
static const char *stub_name(struct profile *profile,
			     struct psample_table *taken, uint32_t id)
{
	const struct module *module = module_at(profile, id);
	const char *name = base_name(module->path);
	const char *ending = is_kernel(module) ? ".ko" : "";
	int size;

	name += strspn(name, "[./");
	size = (int)PSAMPLE_MIN(strcspn(name, "]/"), 200);
	for (unsigned twin = 0;; twin++) {
		const char *file = profile_format(
			profile, "%.*s%s%s", size, name,
			twin || !size ?
				profile_format(profile, "_%u", id + twin) :
				"",
			ending);

		if (!psample_table_find(taken, &file)) {
			table_add(taken, &file);
			return file;
		}
	}
}

/* Returns how many modules need a stub. */
static uint32_t choose_files(struct space *space, const struct extent *extents,
			     bool with_stubs)
{
	struct profile *profile = space->profile;
	struct source source;
	uint32_t nr_missing = 0;

	source_init(&source, profile);
	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		const struct module *module = module_at(profile, id);
		const char *path;

		if (!extents[id].is_used)
			continue;
		path = own_file(&source, module);
		nr_missing += !path;
		space->mappings[id] = (struct mapping){
			.path = path ? absolute(profile, path) : module->path,
			.size = extents[id].end - extents[id].start,
			.offset = extents[id].offset,
			.is_stub = !path && with_stubs,
		};
	}
	source_free(&source);
	return nr_missing;
}

/* Leaves each frame's distance from the start of its mapping in .addresses. */
static void place_frames(struct space *space, const struct extent *extents)
{
	struct profile *profile = space->profile;
	uint64_t *address = space->addresses;
	struct psample_table symbols;

	TABLE_INIT(&symbols, profile, struct symbol, function);
	FOR_EACH(const struct frame, frame, &profile->frames) {
		const uint32_t key[] = { frame->module, frame->function };
		struct mapping *mapping = &space->mappings[frame->module];
		struct symbol *symbol;

		*++address = frame->address - extents[frame->module].start;
		if (!mapping->is_stub)
			continue;
		symbol = table_item(&symbols, key);
		if (!symbol->offset) {
			symbol->offset = STUB_TEXT +
					 mapping->functions.count * STUB_STEP;
			*(uint32_t *)profile_append(
				profile, &mapping->functions,
				sizeof(uint32_t)) = frame->function;
			mapping->offset = 0;
			mapping->size = symbol->offset + STUB_STEP;
		}
		/* Some readers take one off a caller's address. */
		*address = symbol->offset + 1;
		/* A kernel module is mapped from its text on. */
		if (is_kernel(module_at(profile, frame->module)))
			*address -= STUB_TEXT;
	}
	psample_table_free(&symbols);
}

static void write_stubs(struct space *space, const char *folder)
{
	struct profile *profile = space->profile;
	struct psample_table taken;

	psample_table_init(&taken, &profile->memory, sizeof(char *),
			   sizeof(char *));
	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		struct mapping *mapping = &space->mappings[id];

		if (!mapping->functions.count)
			continue;
		mapping->path = profile_format(profile, "%s/%s", folder,
					       stub_name(profile, &taken, id));
		write_stub(profile, mapping->path,
			   module_at(profile, id)->machine,
			   &mapping->functions);
		psample_array_free(&profile->memory, &mapping->functions);
	}
	psample_table_free(&taken);
}

void space_init(struct space *space, struct profile *profile,
		const char *output)
{
	uint32_t nr_modules = profile->modules.array.count;
	struct extent *extents = find_extents(profile);
	uint64_t next[] = { USER_START, KERNEL_START };
	uint32_t nr_missing;

	space->profile = profile;
	space->mappings =
		profile_alloc(profile, nr_modules + 1, sizeof(struct mapping));
	space->addresses = profile_alloc(
		profile, profile->frames.array.count + 1, sizeof(uint64_t));
	nr_missing = choose_files(space, extents, output != NULL);
	place_frames(space, extents);
	if (nr_missing && output)
		write_stubs(space, make_folder(profile, output));
	else if (nr_missing)
		say("perf will lack names for %u modules; give -o FILE, and they are written beside it",
		    nr_missing);
	for (uint32_t id = 1; id <= nr_modules; id++) {
		struct mapping *mapping = &space->mappings[id];
		uint64_t *free_from = &next[is_kernel(module_at(profile, id))];

		mapping->start = *free_from + mapping->offset % 4096;
		*free_from = ((mapping->start + mapping->size) | 0xffff) + 1;
	}
	for (uint32_t id = 1; id <= profile->frames.array.count; id++)
		space->addresses[id] +=
			space->mappings[frame_at(profile, id)->module].start;
	psample_free(&profile->memory, extents);
}

void space_free(struct space *space)
{
	psample_free(&space->profile->memory, space->mappings);
	psample_free(&space->profile->memory, space->addresses);
}
