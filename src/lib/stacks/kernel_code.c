/* Places kernel addresses in the kernel or in one of its modules. */
#include "../base/format.h"
#include "../code/lists.h"
#include "stacks.h"

/* The kernel comes first, and keeps its modules' names too. */
static void psample_add_kernel_part(void *context,
				    const struct psample_kernel_part *part)
{
	struct psample_kernel_code *code =
		(struct psample_kernel_code *)context;
	const struct psample_mapping *next =
		psample_space_above(code->space, part->base);
	struct psample_mapping mapping = { part->base, part->base + part->size,
					   0, NULL, 0 };
	char name[64];

	psample_format(name, sizeof(name), "[%s]",
		       part->name ? part->name : "kernel");
	mapping.module = psample_module_named(
		code->modules,
		part->name ? PSAMPLE_KIND_KERNEL_MODULE : PSAMPLE_KIND_KERNEL,
		name, part->base);
	if (!mapping.module)
		return;
	if (!part->name)
		code->kernel = mapping.module;
	mapping.module->namer = code->kernel;
	if (next && next->start > part->base)
		mapping.end = PSAMPLE_MIN(mapping.end, next->start);
	psample_space_add(&code->space, code->modules->memory, &mapping);
}

void psample_list_kernel(struct psample_kernel_code *code)
{
	if (code->listed)
		return;
	psample_space_drop(&code->space, code->modules->memory);
	code->error = psample_kernel_parts(psample_add_kernel_part, code);
	code->hidden = code->error == -EPERM;
	code->listed = 1;
}

void psample_locate_kernel(struct psample_kernel_code *code,
			   struct psample_log *log, uint64_t pc,
			   struct psample_frame *frame)
{
	const struct psample_mapping *mapping;
	const struct psample_module *module;

	psample_list_kernel(code);
	if (code->error)
		psample_tell(log, PSAMPLE_WARNING,
			     code->hidden ? PSAMPLE_DIAG_KERNEL_HIDDEN :
					    PSAMPLE_DIAG_NO_KALLSYMS);
	mapping = psample_mapping_at(code->space, pc);
	module = mapping ? mapping->module : code->kernel;
	frame->module = module->path;
	frame->address = code->hidden ? 0 : pc - module->base;
}
