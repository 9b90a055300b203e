#include "paths.h"

#include "cli/read/functions.h"

enum {
	BRIEF_DEPTH = 3
};

void paths_init(struct paths *paths, struct profile *profile)
{
	paths->profile = profile;
	TABLE_INIT(&paths->table, profile, struct path, function);
	paths->of_stack = profile_alloc(profile, profile->stacks.count + 1,
					sizeof(*paths->of_stack));
}

void paths_free(struct paths *paths)
{
	psample_table_free(&paths->table);
	psample_free(paths->table.memory, paths->of_stack);
}

static const struct function *innermost(const struct profile *profile,
					uint32_t stack)
{
	return function_at(profile, stack_at(profile, stack)->function);
}

uint32_t user_stack(const struct profile *profile, uint32_t stack)
{
	uint32_t id = stack;

	while (id && innermost(profile, id)->kernel)
		id = stack_at(profile, id)->caller;
	return id ? id : stack;
}

bool lacks_callers(const struct profile *profile, uint32_t stack)
{
	while (stack_at(profile, stack)->caller)
		stack = stack_at(profile, stack)->caller;
	return is_label(profile, innermost(profile, stack));
}

static uint32_t add_call(struct paths *paths, uint32_t caller,
			 uint32_t function)
{
	const struct path key = { .caller = caller, .function = function };
	uint32_t id = table_add(&paths->table, &key);
	struct path *path = psample_table_at(&paths->table, id);

	path->depth = path_depth(paths, caller) + 1;
	return id;
}

uint32_t whole_path(struct paths *paths, uint32_t id)
{
	const struct stack *stack = id ? stack_at(paths->profile, id) : NULL;

	return stack ? add_call(paths, whole_path(paths, stack->caller),
				stack->function) :
		       0;
}

/* The handlers that each architecture's exception comes through. */
static bool handles_faults(const struct function *function)
{
	static const char *const names[] = {
		"page_fault",	    "handle_mm_fault", "do_DataAbort",
		"do_PrefetchAbort", "do_mem_abort",    "__dabt_usr",
		"__pabt_usr",	    "el0_da",	       "el0_ia",
	};

	for (size_t i = 0; function->kernel && i < PSAMPLE_COUNT(names); i++)
		if (strstr(function->name, names[i]))
			return true;
	return false;
}

uint32_t user_path(struct paths *paths, uint32_t stack)
{
	const struct profile *profile = paths->profile;
	uint32_t user, path, fault = 0;

	if (paths->of_stack[stack])
		return paths->of_stack[stack] - 1;
	user = user_stack(profile, stack);
	path = whole_path(paths, waiting_call(profile, stack));
	for (uint32_t id = stack; id != user;
	     id = stack_at(profile, id)->caller)
		if (handles_faults(innermost(profile, id)) &&
		    (!fault || strstr(innermost(profile, id)->name, "fault")))
			fault = stack_at(profile, id)->function;
	if (fault)
		path = add_call(paths, path, fault);
	paths->of_stack[stack] = path + 1;
	return path;
}

uint32_t common_path(const struct paths *paths, uint32_t a, uint32_t b)
{
	while (a != b) {
		if (path_depth(paths, a) > path_depth(paths, b))
			a = path_at(paths, a)->caller;
		else
			b = path_at(paths, b)->caller;
	}
	return a;
}

const char *path_text(const struct paths *paths, uint32_t path, unsigned limit,
		      const char *between)
{
	const char *text = "";

	for (; path && limit--; path = path_at(paths, path)->caller)
		text = profile_format(paths->profile, "%s%s%s",
				      path_function(paths, path)->label,
				      *text ? between : "", text);
	return text;
}

/* What calls main() or a thread's function says nothing. */
static bool starts_threads(const struct function *function)
{
	return function->passes_waiting != function->kernel ||
	       strstr(function->name, "libc_start") ||
	       !strcmp(function->name, "start_thread") ||
	       !strcmp(function->name, "__clone");
}

const char *brief_path(const struct paths *paths, uint32_t id)
{
	bool faults = id && handles_faults(path_function(paths, id));
	unsigned depth = 0;

	if (faults)
		id = path_at(paths, id)->caller;
	for (uint32_t at = id; at && depth < BRIEF_DEPTH; depth++) {
		const struct function *function = path_function(paths, at);

		if (is_label(paths->profile, function) ||
		    (depth && starts_threads(function)))
			break;
		at = path_at(paths, at)->caller;
	}
	return profile_format(paths->profile, "%s%s%s",
			      path_text(paths, id, depth, " > "),
			      faults && depth ? " > " : "",
			      faults ? "a page fault" : "");
}
