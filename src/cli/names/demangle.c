/* Readable C++ and Rust names, from one run of c++filt. */
#include "demangle.h"

#include "tool.h"

enum {
	MAX_READABLE_NAME = 4096,
	BUSY_HOST_SECONDS = 20, /* so that the limit on CPU time comes first */
	SLOWEST_NAMES_A_SECOND = 2000
};

struct translation {
	const char *mangled;
	const char *readable;
};

static bool is_mangled(const char *name)
{
	if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return false;
	while (*name > ' ' && *name < 127)
		name++;
	return !*name;
}

static void translate(struct profile *profile, struct psample_table *table)
{
	/* -i leaves off Rust's hashes, which change with every build. */
	static const char *const command[] = { "c++filt", "-i", NULL };
	/* A short name can refer to its own parts until no time is enough. */
	struct tool tool = { .job = "demangling names",
			     .patience = BUSY_HOST_SECONDS,
			     .total = table->array.count,
			     .cpu_limit = 2 + table->array.count /
						      SLOWEST_NAMES_A_SECOND };

	FOR_EACH(struct translation, name, table)
		tool_ask(&tool, name->mangled);
	tool_start(&tool, command);
	FOR_EACH(struct translation, name, table) {
		const char *line = tool_line(&tool);

		if (!line)
			tool_fail(&tool, "it stopped early");
		else if (*line)
			name->readable = profile_string(profile, line,
							MAX_READABLE_NAME);
		tool.done++;
		tool_progress(&tool);
	}
	if (tool_line(&tool)) {
		tool_fail(&tool, "its output makes no sense");
		psample_table_clear(table);
	}
	if (!tool_finish(&tool))
		return;
	profile_warn(
		profile,
		"C++ and Rust names stay mangled: c++filt: %s; install binutils, or give --no-demangle",
		tool.failure);
}

void demangle_frames(struct profile *profile)
{
	struct psample_table table;

	TABLE_INIT(&table, profile, struct translation, mangled);
	FOR_EACH(struct frame, frame, &profile->frames)
		if (is_mangled(frame->name))
			table_add(&table, &frame->name);
	if (table.array.count)
		translate(profile, &table);
	FOR_EACH(struct frame, frame, &profile->frames) {
		const struct translation *name = psample_table_at(
			&table, psample_table_find(&table, &frame->name));

		if (name && name->readable)
			frame->name = name->readable;
	}
	psample_table_free(&table);
}
