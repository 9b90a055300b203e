/* Adds the host's names to a profile, and says what is still missing. */
#include "names.h"

#include <dirent.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/read/unnamed.h"
#include "demangle.h"
#include "inlines.h"
#include "search.h"

static void add_folder(struct folders *folders, const char *path,
		       const char *flag, const char *contents)
{
	DIR *folder = opendir(path);

	if (folders->count == MAX_FOLDERS)
		die(STATUS_USAGE,
		    "%s can be given %d times; name a folder above them", flag,
		    MAX_FOLDERS);
	if (folder)
		closedir(folder);
	else if (errno != ENOTDIR || access(path, R_OK))
		die(STATUS_FAILURE,
		    "cannot search %s: %s; %s takes the folder that holds the %s",
		    path, strerror(errno), flag, contents);
	folders->paths[folders->count++] = path;
}

void names_add_dir(struct names_options *options, const char *path)
{
	add_folder(&options->symbol_dirs, path, "--symbol-dir",
		   "unstripped files");
}

void names_add_source_dir(struct names_options *options, const char *path)
{
	add_folder(&options->source_dirs, path, "--source-dir", "sources");
}

static void name_frame(void *profile, const struct site *site, uint64_t start,
		       const char *name)
{
	site->frame->name = profile_string(profile, name, strlen(name));
	site->frame->start = site->frame->address - (site->address - start);
}

static void name_from(struct source *source, const struct module *module,
		      struct sites *sites)
{
	if (source_locate(source, module, sites))
		source_find(source, sites, name_frame, source->profile);
}

void name_sites(struct source *source, const struct module *module,
		struct sites *sites)
{
	const char *code = module->code_file, *symbols = module->symbol_file;

	if (code && code != symbols && !is_kernel(module) &&
	    source_open(source, code))
		name_from(source, module, sites);
	if (!symbols || !source_open(source, symbols))
		return;
	name_from(source, module, sites);
	if (!all_named(sites) && source_open_minidebuginfo(source))
		name_from(source, module, sites);
}

static void name_module(struct source *source, const struct module *module,
			struct sites *sites)
{
	/* A stripped kernel module's names may be those of neighbours. */
	if (!module->symbol_file ||
	    (module->kind != PSAMPLE_KIND_KERNEL_MODULE && all_named(sites)))
		return;
	name_sites(source, module, sites);
	if (is_kernel(module) && !module->build_id_size)
		profile_warn(
			source->profile,
			"%s has no build ID, so %s was chosen by name and kernel release; check that it is the board's build",
			module->path, module->symbol_file);
	if (module->kind == PSAMPLE_KIND_KERNEL && !module->has_base &&
	    sites->count > 1)
		profile_warn(
			source->profile,
			"the board had no kallsyms, so kernel names are right only if it booted without KASLR");
}

void names_from_files(struct profile *profile,
		      const struct names_options *options)
{
	struct sites *sites = sites_by_module(profile);
	struct source source;

	source_init(&source, profile);
	for (uint32_t id = 1; id <= profile->modules.array.count; id++)
		name_module(&source, module_at(profile, id), &sites[id]);
	if (options->inlines)
		add_inlines(&source, sites, options->addr2line);
	source_free(&source);
	sites_free(profile, sites);
	if (!options->keep_mangled)
		demangle_frames(profile);
}

static const char *rival_of(const void *findings, uint32_t module)
{
	const struct finding *finding =
		(const struct finding *)findings + module;

	return finding->rival == finding->symbols ? NULL : finding->rival;
}

void names_resolve(struct profile *profile, const struct names_options *options)
{
	struct finding *findings = search_files(profile, options);

	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		module_at(profile, id)->symbol_file = findings[id].symbols;
		module_at(profile, id)->code_file = findings[id].code;
	}
	names_from_files(profile, options);
	list_unnamed(profile,
		     &(struct unnamed_search){ options->symbol_dirs.count,
					       rival_of, findings });
	psample_free(&profile->memory, findings);
}
