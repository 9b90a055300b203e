#include "unnamed.h"

/* A module is worth a word from this much unnamed time up. */
enum {
	HOT_PERCENT = 2,
	HOT_SAMPLES = 10,
	MAX_HOT_MODULES = 5
};

struct unnamed {
	uint64_t count;
	bool has_addresses;
};

static const char *remedy(struct profile *profile, const struct module *module,
			  bool has_addresses, bool had_dirs)
{
	if (module->kind == PSAMPLE_KIND_KERNEL && !has_addresses)
		return "record as root, with kernel.kptr_restrict at 0 or 1";
	if (module->kind == PSAMPLE_KIND_ANONYMOUS)
		return profile_format(
			profile, "have its JIT compiler write /tmp/perf-%u.map",
			module->pid);
	if (module->kind == PSAMPLE_KIND_UNREAD && !module->build_id_size)
		return "record as root, with the file in place";
	if (is_kernel(module) || !strcmp(module->path, "[vdso]"))
		return had_dirs ?
			       "the kernel's build tree is not among the folders given" :
			       "on the host, give --symbol-dir DIR with the kernel's build tree";
	return had_dirs ?
		       "no file in the folders given has its names; add its unstripped or debug file" :
		       "on the host, give --symbol-dir DIR with its unstripped or debug file";
}

void list_unnamed(struct profile *profile, const struct unnamed_search *search)
{
	bool had_dirs = search && search->had_dirs;
	uint32_t nr_modules = profile->modules.array.count;
	struct unnamed *all =
		profile_alloc(profile, nr_modules + 1, sizeof(*all));
	uint64_t total = 0;

	FOR_EACH(struct frame, frame, &profile->frames) {
		total += frame->self;
		all[frame->module].has_addresses |= frame->address != 0;
		if (!frame->name && module_at(profile, frame->module)->kind !=
					    PSAMPLE_KIND_LABEL)
			all[frame->module].count += frame->self;
	}
	for (unsigned row = 0; total && row < MAX_HOT_MODULES; row++) {
		const struct module *module;
		const char *advice, *rival;
		uint32_t hottest = 0;
		unsigned percent;

		for (uint32_t id = 1; id <= nr_modules; id++)
			if (all[id].count > all[hottest].count)
				hottest = id;
		percent = (unsigned)(all[hottest].count * 100 / total);
		if (all[hottest].count < HOT_SAMPLES || percent < HOT_PERCENT)
			break;
		module = module_at(profile, hottest);
		advice = remedy(profile, module, all[hottest].has_addresses,
				had_dirs);
		rival = search ? search->rival_of(search->context, hottest) :
				 NULL;
		if (rival)
			advice = profile_format(
				profile,
				"%s is of another build; %s the one that ran",
				rival,
				had_dirs ? "add" :
					   "give --symbol-dir DIR with");
		profile_warn(profile, "%u%% of samples have no name, in %s: %s",
			     percent, base_name(module->path), advice);
		all[hottest].count = 0;
	}
	psample_free(&profile->memory, all);
}
