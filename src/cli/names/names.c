/* Adds the desk's names to a profile, and says what is still missing. */
#include "names.h"

#include "demangle.h"
#include "search.h"

/* A module is worth a word from this much unnamed time up. */
enum {
	HOT_PERCENT = 2,
	HOT_SAMPLES = 10,
	MAX_HOT_MODULES = 5
};

static void name_frame(void *profile, const struct site *site, uint64_t start,
		       const char *name)
{
	site->frame->name = profile_string(profile, name, strlen(name));
	site->frame->start = site->frame->address - (site->address - start);
}

static bool all_named(const struct sites *sites)
{
	for (uint32_t i = 0; i < sites->count; i++)
		if (!sites->items[i].frame->name)
			return false;
	return true;
}

static void name_from(struct source *source, const char *path,
		      const struct module *module, struct sites *sites)
{
	if (path && source_open(source, path) &&
	    source_locate(source, module, sites))
		source_find(source, sites, name_frame, source->profile);
}

static void name_module(struct source *source, struct module *module,
			struct sites *sites, const struct finding *finding)
{
	module->symbol_file = finding->symbols;
	/* A stripped kernel module's names may be those of neighbours. */
	if (!finding->symbols ||
	    (module->kind != PSAMPLE_KIND_KERNEL_MODULE && all_named(sites)))
		return;
	if (finding->code != finding->symbols && !is_kernel(module))
		name_from(source, finding->code, module, sites);
	name_from(source, finding->symbols, module, sites);
	if (is_kernel(module) && !module->build_id_size)
		profile_warn(
			source->profile,
			"%s has no build ID, so %s was chosen by name and kernel release; check that it is the board's build",
			module->path, finding->symbols);
	if (module->kind == PSAMPLE_KIND_KERNEL && !module->has_base &&
	    sites->count > 1)
		profile_warn(
			source->profile,
			"the board had no kallsyms, so kernel names are right only if it booted without KASLR");
}

static const char *remedy(struct profile *profile, const struct module *module,
			  const struct finding *finding, bool hidden)
{
	if (hidden)
		return "the board hid its addresses; record as root, with kernel.kptr_restrict=1 or 0";
	if (module->kind == PSAMPLE_KIND_ANONYMOUS)
		return "have its JIT compiler write /tmp/perf-PID.map, and record again";
	if (module->kind == PSAMPLE_KIND_UNREAD && !module->build_id_size)
		return "the file could not be read when it ran; record as root, with it in place";
	if (finding->rival && finding->rival != finding->symbols)
		return profile_format(
			profile,
			"%s is of another build; give --symbol-dir DIR with the one that ran",
			finding->rival);
	if (is_kernel(module) || !strcmp(module->path, "[vdso]"))
		return "give --symbol-dir DIR with the kernel's build tree";
	return "give --symbol-dir DIR with its unstripped or debug file";
}

static void list_unnamed(struct profile *profile, const struct sites *sites,
			 const struct finding *findings)
{
	uint32_t nr_modules = profile->modules.array.count;
	uint64_t *unnamed = profile_alloc(profile, nr_modules + 1, 8);
	uint64_t total = 0;

	FOR_EACH(struct frame, frame, &profile->frames) {
		total += frame->self;
		if (!frame->name && module_at(profile, frame->module)->kind !=
					    PSAMPLE_KIND_LABEL)
			unnamed[frame->module] += frame->self;
	}
	for (unsigned row = 0; row < MAX_HOT_MODULES; row++) {
		const struct module *module;
		uint32_t hottest = 0;
		bool hidden;

		for (uint32_t id = 1; id <= nr_modules; id++)
			if (unnamed[id] > unnamed[hottest])
				hottest = id;
		if (unnamed[hottest] < HOT_SAMPLES ||
		    unnamed[hottest] * 100 < total * HOT_PERCENT || !total)
			break;
		module = module_at(profile, hottest);
		hidden = module->kind == PSAMPLE_KIND_KERNEL &&
			 !module->has_base && sites[hottest].count == 1 &&
			 !sites[hottest].items->frame->address;
		profile_warn(profile, "%u%% of samples have no name, in %s: %s",
			     (unsigned)(unnamed[hottest] * 100 / total),
			     base_name(module->path),
			     remedy(profile, module, &findings[hottest],
				    hidden));
		unnamed[hottest] = 0;
	}
	psample_free(&profile->memory, unnamed);
}

void names_resolve(struct profile *profile, const struct names_options *options)
{
	struct sites *sites = sites_by_module(profile);
	struct finding *findings;
	struct source source;

	source_init(&source, profile);
	findings = search_files(&source, sites, options);
	for (uint32_t id = 1; id <= profile->modules.array.count; id++)
		name_module(&source, module_at(profile, id), &sites[id],
			    &findings[id]);
	source_free(&source);
	list_unnamed(profile, sites, findings);
	if (!options->keep_mangled)
		demangle_frames(profile);
	psample_free(&profile->memory, findings);
	sites_free(profile, sites);
}
