#include "addr2line.h"

#include <elf.h>

#include "lib/base/format.h"
#include "tool.h"

enum {
	MAX_INLINED = 256,
	MAX_MANGLED_NAME = 2043 /* as the symbol tables' names are cut */
};

void addr2line_init(struct addr2line *addr2line, struct profile *profile,
		    const char *program)
{
	*addr2line =
		(struct addr2line){ .profile = profile, .program = program };
	TABLE_INIT(&addr2line->places, profile, struct place, inner);
}

void addr2line_free(struct addr2line *addr2line)
{
	psample_table_free(&addr2line->places);
}

/* "FILE:LINE", perhaps with " (discriminator 2)"; or "??:0", or "FILE:?". */
static bool parse_line(struct profile *profile, const char *text,
		       struct place *place)
{
	const char *colon = text ? strrchr(text, ':') : NULL;

	if (!colon)
		return false;
	place->line = (uint32_t)strtoul(colon + 1, NULL, 10);
	if (place->line)
		place->file =
			profile_string(profile, text, (size_t)(colon - text));
	return true;
}

static bool is_address(const char *text)
{
	return text && !strncmp(text, "0x", 2);
}

/*
 * After an address come a function and a line, then the same for each that it
 * was inlined in. Reads on through the next address.
 */
static uint32_t read_answer(struct addr2line *addr2line, struct tool *tool)
{
	struct profile *profile = addr2line->profile;
	uint32_t id = 0, depth = 0;
	const char *text;

	while ((text = tool_line(tool)) && !is_address(text)) {
		struct place place = { .inner = id };

		if (!*text)
			continue;
		if (strcmp(text, "??"))
			place.function =
				profile_string(profile, text, MAX_MANGLED_NAME);
		if (!parse_line(profile, tool_line(tool), &place))
			tool_fail(tool, "its output makes no sense");
		else if (depth++ < MAX_INLINED)
			id = table_add(&addr2line->places, &place);
	}
	if (!id)
		tool_fail(tool, "it stopped early");
	return id;
}

static void run(struct addr2line *addr2line, struct tool *tool,
		const char *program, const struct source *source,
		struct sites *sites)
{
	bool is_symbolizer = strstr(base_name(program), "symbolizer");
	const char *const command[] = { program,
					"-a",
					"-f",
					"-i",
					"-e",
					source->elf.file.path,
					is_symbolizer ? "--output-style=GNU" :
							NULL,
					"--no-demangle",
					NULL };
	/* At first binutils give a static inline its caller's name. */
	uint32_t times = strstr(base_name(program), "llvm") ? 1 : 2;

	*tool = (struct tool){ .job = profile_format(
				       addr2line->profile,
				       "finding inlined calls in %s",
				       base_name(source->path)),
			       .total = sites->count,
			       .patience = patience_for(&source->elf.file) };
	for (uint32_t i = 0; i < sites->count * times; i++) {
		char address[20];

		psample_format(address, sizeof(address), "0x%llx",
			       ULL(sites->items[i / times].address));
		tool_ask(tool, address);
	}
	tool_start(tool, command);
	if (!is_address(tool_line(tool)))
		tool_fail(tool, "it gave no lines");
	for (uint32_t i = 0; i < sites->count * times && !tool->failure; i++) {
		sites->items[i / times].place = read_answer(addr2line, tool);
		tool->done = i / times;
		tool_progress(tool);
	}
	if (tool_finish(tool))
		for (uint32_t i = 0; i < sites->count; i++)
			sites->items[i].place = 0;
}

/* In a .ko file every section starts at 0, and addr2line takes the first. */
static uint64_t reach_of(struct psample_elf *elf)
{
	struct psample_section section;

	for (uint32_t i = 1; elf->type == ET_REL; i++)
		if (psample_elf_section(elf, i, &section))
			return 0;
		else if (section.flags & SHF_EXECINSTR && section.span.size)
			return section.span.address ? 0 : section.span.size;
	return UINT64_MAX;
}

static bool has_any_line(const struct addr2line *addr2line,
			 const struct sites *sites)
{
	FOR_EACH_IN(const struct site, site, sites)
		if (site->place && place_at(addr2line, site->place)->file)
			return true;
	return false;
}

/*
 * LLVM's is much the faster on large programs. It does not follow dwz's shared
 * files, and reach_of() counts on how binutils read a kernel module.
 */
static const char *first_choice(struct source *source)
{
	if (source->elf.type == ET_REL ||
	    source_has_section(source, ".gnu_debugaltlink"))
		return "addr2line";
	if (tool_exists("llvm-symbolizer"))
		return "llvm-symbolizer";
	return tool_exists("llvm-addr2line") ? "llvm-addr2line" : "addr2line";
}

void addr2line_find(struct addr2line *addr2line, struct source *source,
		    struct sites *sites)
{
	const char *program = addr2line->program;
	uint64_t reach = reach_of(&source->elf);
	struct sites asked = { sites->items, 0 };
	struct tool tool;

	while (asked.count < sites->count &&
	       sites->items[asked.count].address < reach)
		asked.count++;
	if (addr2line->given_up || !asked.count || !source_has_lines(source))
		return;
	if (!program)
		program = first_choice(source);
	run(addr2line, &tool, program, source, &asked);
	if (!addr2line->program && strcmp(program, "addr2line") && !tool.hung &&
	    !has_any_line(addr2line, &asked) && tool_exists("addr2line")) {
		program = "addr2line";
		run(addr2line, &tool, program, source, &asked);
	}
	addr2line->given_up = tool.hung || !tool.pid;
	if (tool.failure)
		profile_warn(
			addr2line->profile,
			"no inlined functions or lines for %s: %s: %s; install llvm or binutils, or give --addr2line PATH",
			base_name(source->path), program, tool.failure);
}
