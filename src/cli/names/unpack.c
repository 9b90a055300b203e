#include "unpack.h"

#include "lib/base/system.h"
#include "tool.h"

enum {
	MAX_UNPACKED = 1 << 30
};

static const char *unpacker_of(const char *path)
{
	static const struct {
		const char *ending, *program;
	} kinds[] = { { ".xz", "xz" }, { ".gz", "gzip" }, { ".zst", "zstd" } };
	const char *ending = strrchr(path, '.');

	for (unsigned i = 0; ending && i < PSAMPLE_COUNT(kinds); i++)
		if (!strcmp(ending, kinds[i].ending) &&
		    strstr(base_name(path), ".ko."))
			return kinds[i].program;
	return NULL;
}

bool is_compressed_module(const char *path)
{
	return unpacker_of(path);
}

static FILE *unpack(struct profile *profile, struct tool *tool,
		    const char *program, const char *path)
{
	const char *const command[] = { program, "-dc", NULL };
	FILE *file = tmpfile();

	if (!file)
		tool_fail(tool, strerror(errno));
	tool->job = "unpacking symbols";
	tool_start(tool, command);
	tool_copy(tool, file, MAX_UNPACKED);
	if (!tool_finish(tool))
		return file;
	profile_warn(profile, "cannot unpack the names in %s: %s: %s", path,
		     program, tool->failure);
	if (file)
		fclose(file);
	return NULL;
}

FILE *unpack_module(struct profile *profile, const char *path)
{
	int fd = psample_open_file(path, NULL);
	struct tool tool = { .input = fd < 0 ? NULL : fdopen(fd, "r") };

	return tool.input ? unpack(profile, &tool, unpacker_of(path), path) :
			    NULL;
}

FILE *unpack_minidebuginfo(struct profile *profile, struct psample_elf *elf,
			   const char *path)
{
	struct psample_section section;
	struct psample_cursor packed;
	struct tool tool = { 0 };

	if (psample_elf_find_section(elf, ".gnu_debugdata", &section))
		return NULL;
	packed =
		psample_elf_cursor(elf, section.span.offset, section.span.size);
	tool_feed(&tool, &packed);
	return unpack(profile, &tool, "xz", path);
}
