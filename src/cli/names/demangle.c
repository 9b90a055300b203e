/* Readable C++ and Rust names, from one run of c++filt. */
#include "demangle.h"

#include <sys/resource.h>

#include "tool.h"

enum {
	MAX_READABLE_NAME = 4096,
	SLOWEST_NAMES_A_SECOND = 2000,
	MAX_DEMANGLE_MEMORY = 256 << 20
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

/* A short name can refer to its own parts until no time or memory is enough. */
static void restrain(pid_t pid, uint32_t nr_names)
{
	rlim_t seconds = 2 + nr_names / SLOWEST_NAMES_A_SECOND;
	struct rlimit time = { seconds, seconds };
	struct rlimit memory = { MAX_DEMANGLE_MEMORY, MAX_DEMANGLE_MEMORY };

	prlimit(pid, RLIMIT_CPU, &time, NULL);
	prlimit(pid, RLIMIT_DATA, &memory, NULL);
}

static void translate(struct profile *profile, struct psample_table *table)
{
	/* -i leaves off Rust's hashes, which change with every build. */
	static const char *const command[] = { "c++filt", "-i", NULL };
	struct tool tool = { 0 };
	const char *line = NULL;
	int error;

	FOR_EACH(struct translation, name, table)
		tool_ask(&tool, name->mangled);
	error = tool_start(&tool, command);
	if (!error)
		restrain(tool.pid, table->array.count);
	FOR_EACH(struct translation, name, table) {
		line = tool_answer(&tool);
		if (line && *line)
			name->readable = profile_string(profile, line,
							MAX_READABLE_NAME);
	}
	tool_finish(&tool);
	if (!line)
		profile_warn(
			profile,
			"C++ and Rust names stay mangled: c++filt: %s; install binutils, or give --no-demangle",
			error ? strerror(error) : "it stopped early");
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
