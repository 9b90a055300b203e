#include "functions.h"

#include "match.h"
#include "short_name.h"

/* How the names start of the functions through which C libraries wait. */
static const char *const wait_helpers[] = {
	"__libc_do_syscall",  "__syscall",
	"__internal_syscall", "__mips_syscall",
	"__mips16_syscall",   "__kernel_vsyscall",
	"__cp_begin",	      "__futex_",
	"__GI___futex_",      "__lll_",
	"__GI___lll_",	      "__timedwait",
};

static const char *const c_libraries[] = {
	"libc.so", "libc-", "libpthread", "libuClibc", "ld-musl", "[vdso]",
};

static bool starts_with_any(const char *text, const char *const *starts,
			    size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strncmp(text, starts[i], strlen(starts[i])))
			return true;
	return false;
}

/* A stripped C library has names for just the calls that programs make. */
static bool is_wait_helper(const struct function *function)
{
	if (function->unnamed || (ON_HOST && function->inlined))
		return starts_with_any(base_name(function->path), c_libraries,
				       PSAMPLE_COUNT(c_libraries));
	return !strcmp(function->name, "syscall") ||
	       starts_with_any(function->name, wait_helpers,
			       PSAMPLE_COUNT(wait_helpers));
}

static const struct function *innermost(const struct profile *profile,
					uint32_t stack)
{
	return function_at(profile, stack_at(profile, stack)->function);
}

uint32_t waiting_call(const struct profile *profile, uint32_t stack)
{
	uint32_t user = 0;

	for (uint32_t id = stack; id; id = stack_at(profile, id)->caller) {
		const struct function *function = innermost(profile, id);

		if (user && is_label(profile, function))
			break;
		if (!function->passes_waiting)
			return id;
		if (!user && !function->kernel)
			user = id;
	}
	return user ? user : stack;
}

/* A stack keeps its ID, and gets new callers for the frames around its own. */
static void splice_inlinees(struct profile *profile)
{
	for (uint32_t id = profile->stacks.count; id; id--) {
		struct stack stack = *stack_at(profile, id);

		for (uint32_t inner;
		     (inner = frame_at(profile, stack.frame)->inlinee);) {
			profile_push(profile, &profile->stacks, &stack,
				     sizeof(stack));
			stack.caller = profile->stacks.count;
			stack.frame = inner;
		}
		*stack_at(profile, id) = stack;
	}
}

static const char *function_name(struct profile *profile,
				 const struct frame *frame, bool for_people)
{
	const struct module *module = module_at(profile, frame->module);
	bool hidden = is_kernel(module) && !module->has_base && !frame->address;

	if (frame->name)
		return frame->name;
	if (module->kind == PSAMPLE_KIND_LABEL || hidden)
		return module->path;
	/* Nothing tells where its functions start: each address is one. */
	if (module->kind == PSAMPLE_KIND_ANONYMOUS && for_people)
		return profile_format(profile, "%s+?", base_name(module->path));
	return profile_format(profile, "%s+0x%llx", base_name(module->path),
			      ULL(frame->start == NO_START ? frame->address :
							     frame->start));
}

static bool lists_module(const char *list, const struct module *module)
{
	return lists_name(list, module->path) ||
	       lists_name(list, base_name(module->path)) ||
	       (module->kind == PSAMPLE_KIND_KERNEL &&
		lists_name(list, "[kernel.kallsyms]"));
}

static void form_function(struct profile *profile, struct frame *frame,
			  const struct filter *filter)
{
	const struct module *module = module_at(profile, frame->module);
	const struct function key = { .name = function_name(profile, frame,
							    filter->for_people),
				      .path = module->path,
				      .inlined = frame->inlined != 0 };
	struct function *function;

	frame->function = table_add(&profile->functions, &key);
	function = function_at(profile, frame->function);
	if (function->module)
		return;
	function->module = frame->module;
	function->kernel = is_kernel(module);
	function->unnamed = !frame->name && key.name != key.path;
	function->wanted = !filter->modules ||
			   lists_module(filter->modules, module);
	function->passes_waiting =
		function->kernel ||
		(filter->for_people && is_wait_helper(function));
	function->label = function->name;
	if (ON_HOST && filter->for_people && !filter->full_names)
		function->label = short_name_of(profile, function);
}

void form_functions(struct profile *profile, const struct filter *filter)
{
	bool *listed;

	if (ON_HOST)
		splice_inlinees(profile);
	FOR_EACH(struct frame, frame, &profile->frames)
		form_function(profile, frame, filter);
	FOR_EACH_IN(struct stack, stack, &profile->stacks)
		stack->function = frame_at(profile, stack->frame)->function;
	if (!filter->functions)
		return;
	listed = match_functions(profile, filter->functions,
				 filter->whole_names);
	for (uint32_t id = 1; id <= profile->functions.array.count; id++)
		function_at(profile, id)->wanted &= listed[id];
	psample_free(&profile->memory, listed);
}
