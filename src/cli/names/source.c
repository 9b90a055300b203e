#include "source.h"

#include "go.h"
#include "kernel.h"
#include "unpack.h"

struct sites *sites_by_module(struct profile *profile)
{
	uint32_t nr_modules = profile->modules.array.count;
	struct sites *all =
		profile_alloc(profile, nr_modules + 1, sizeof(*all));
	struct site *next = profile_alloc(
		profile, profile->frames.array.count + 1, sizeof(*next));

	FOR_EACH(struct frame, frame, &profile->frames)
		all[frame->module].count++;
	for (uint32_t id = 0; id <= nr_modules; id++) {
		all[id].items = next;
		next += all[id].count;
		all[id].count = 0;
	}
	FOR_EACH(struct frame, frame, &profile->frames) {
		struct sites *sites = &all[frame->module];

		sites->items[sites->count++].frame = frame;
	}
	return all;
}

void sites_free(struct profile *profile, struct sites *all)
{
	psample_free(&profile->memory, all->items);
	psample_free(&profile->memory, all);
}

bool all_named(const struct sites *sites)
{
	FOR_EACH_IN(const struct site, site, sites)
		if (!site->frame->name)
			return false;
	return true;
}

void source_init(struct source *source, struct profile *profile)
{
	*source = (struct source){ .profile = profile };
	if (psample_cache_init(&source->cache, &profile->memory))
		out_of_memory();
}

static void source_close(struct source *source)
{
	psample_file_close(&source->elf.file);
	psample_free(&source->profile->memory, source->placement);
	source->elf.placement = source->placement = NULL;
	if (source->unpacked)
		fclose(source->unpacked);
	source->unpacked = NULL;
}

void source_free(struct source *source)
{
	source_close(source);
	psample_cache_free(&source->cache, &source->profile->memory);
}

static bool open_elf(struct source *source, const char *path)
{
	source_close(source);
	return !psample_file_open(&source->elf.file, &source->cache, path) &&
	       !psample_elf_read(&source->elf);
}

/* Tools inherit the descriptor, so the same path serves them. */
static bool open_unpacked(struct source *source, FILE *file)
{
	bool is_elf = file &&
		      open_elf(source, profile_format(source->profile,
						      "/proc/self/fd/%d",
						      fileno(file)));

	if (file)
		source->unpacked = file;
	return is_elf;
}

bool source_open(struct source *source, const char *path)
{
	source->path = path;
	if (is_compressed_module(path))
		return open_unpacked(source,
				     unpack_module(source->profile, path));
	return open_elf(source, path);
}

bool source_open_minidebuginfo(struct source *source)
{
	return open_unpacked(source,
			     unpack_minidebuginfo(source->profile, &source->elf,
						  source->path));
}

bool source_has_section(struct source *source, const char *name)
{
	struct psample_section section;

	return !psample_elf_find_section(&source->elf, name, &section);
}

bool source_has_lines(struct source *source)
{
	return source_has_section(source, ".debug_line") ||
	       source_has_section(source, ".zdebug_line");
}

bool has_line_table(struct profile *profile, const struct module *module)
{
	struct source source;
	bool has_lines;

	source_init(&source, profile);
	has_lines = module->symbol_file &&
		    source_open(&source, module->symbol_file) &&
		    source_has_lines(&source);
	source_free(&source);
	return has_lines;
}

static int by_address(const void *left, const void *right)
{
	const struct site *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

bool source_locate(struct source *source, const struct module *module,
		   struct sites *sites)
{
	struct psample_elf *elf = &source->elf;
	uint64_t base = 0;

	if (module->kind == PSAMPLE_KIND_KERNEL && module->has_base) {
		base = kernel_text_start(elf);
		if (!base)
			return false;
	}
	if (module->kind == PSAMPLE_KIND_KERNEL_MODULE && !source->placement) {
		source->placement = profile_alloc(
			source->profile, elf->nr_sections + 1, sizeof(base));
		kernel_module_place(elf, source->placement);
		elf->placement = source->placement;
	}
	for (uint32_t i = 0; i < sites->count; i++) {
		uint64_t address = sites->items[i].frame->address + base;

		if (module->kind == PSAMPLE_KIND_UNREAD)
			address = psample_elf_address(elf, address);
		sites->items[i].address = elf->word == 4 ? (uint32_t)address :
							   address;
	}
	qsort(sites->items, sites->count, sizeof(*sites->items), by_address);
	return true;
}

struct finder {
	const struct sites *sites;
	site_fn *found;
	void *context;
};

static void pass_on(void *context, uint32_t index, uint64_t start,
		    uint64_t size, const char *name)
{
	const struct finder *finder = context;

	finder->sites->items[index].size = size;
	finder->found(finder->context, &finder->sites->items[index], start,
		      name);
}

void source_find(struct source *source, const struct sites *sites,
		 site_fn *found, void *context)
{
	struct profile *profile = source->profile;
	struct finder finder = { sites, found, context };
	uint64_t *addresses =
		profile_alloc(profile, sites->count + 1, sizeof(*addresses));
	struct psample_lookup lookup = { .addresses = addresses,
					 .count = sites->count,
					 .memory = &profile->memory,
					 .found = pass_on,
					 .context = &finder };

	for (uint32_t i = 0; i < sites->count; i++)
		addresses[i] = sites->items[i].address;
	if (!source_has_section(source, ".symtab"))
		go_symbols_find(&source->elf, &lookup);
	if (psample_symbols_find(&source->elf, &lookup))
		profile_warn(profile, "no memory to read the names in %s",
			     source->path);
	psample_free(&profile->memory, addresses);
}
