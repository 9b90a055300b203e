/* Places kernel addresses in the kernel or in one of its modules. */
#include "../base/format.h"
#include "../code/symbols.h"
#include "handle.h"

static void psample_add_kernel_part(void *context,
				    const struct psample_kernel_part *part)
{
	struct psample *ps = (struct psample *)context;
	struct psample_profile *profile = &ps->profile;
	const struct psample_mapping *next =
		psample_space_above(profile->kernel_modules, part->base);
	struct psample_mapping mapping = { part->base, part->base + part->size,
					   0, NULL };
	char name[64];

	psample_format(name, sizeof(name), "[%s]",
		       part->name ? part->name : "kernel");
	mapping.module = psample_module_named(
		&profile->modules,
		part->name ? PSAMPLE_KIND_KERNEL_MODULE : PSAMPLE_KIND_KERNEL,
		name, part->base);
	if (!part->name)
		profile->kernel = mapping.module;
	if (next && next->start > part->base)
		mapping.end = PSAMPLE_MIN(mapping.end, next->start);
	if (mapping.module)
		psample_space_add(&profile->kernel_modules, &ps->memory,
				  &mapping);
}

static void psample_list_kernel(struct psample *ps)
{
	const struct psample_kernel_part hidden = { NULL, 0, 0 };
	struct psample_profile *profile = &ps->profile;
	int error;

	psample_space_drop(&profile->kernel_modules, &ps->memory);
	error = psample_kernel_parts(psample_add_kernel_part, ps);
	profile->kernel_listed = 1;
	profile->kernel_hidden = error == -EPERM;
	if (profile->kernel_hidden) {
		psample_add_kernel_part(ps, &hidden);
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"kernel addresses are hidden, so all of them are one [kernel]; run as root, with kernel.kptr_restrict at 0 or 1");
	} else if (error) {
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"without /proc/kallsyms the kernel's functions have no names; set CONFIG_KALLSYMS=y, or give its vmlinux to report --symbol-dir");
	}
}

void psample_locate_kernel(struct psample *ps, uint64_t pc,
			   struct psample_place *place)
{
	struct psample_profile *profile = &ps->profile;
	const struct psample_mapping *mapping;

	if (!profile->kernel_listed)
		psample_list_kernel(ps);
	mapping = psample_space_above(profile->kernel_modules, pc);
	place->module = mapping && mapping->start <= pc ? mapping->module :
							  profile->kernel;
	place->address = 0;
	if (place->module && !profile->kernel_hidden)
		place->address = pc - place->module->base;
}
