/* Adds the host's names to a profile, and says what is still missing. */
#include "names.h"

#include "cli/read/unnamed.h"
#include "demangle.h"
#include "search.h"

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

static const char *rival_of(const void *findings, uint32_t module)
{
	const struct finding *finding =
		(const struct finding *)findings + module;

	return finding->rival == finding->symbols ? NULL : finding->rival;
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
	list_unnamed(profile, rival_of, findings);
	if (!options->keep_mangled)
		demangle_frames(profile);
	psample_free(&profile->memory, findings);
	sites_free(profile, sites);
}
