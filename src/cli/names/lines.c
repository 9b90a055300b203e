/* The hottest source lines, from one run of addr2line for each module. */
#include <elf.h>

#include "cli/cli.h"
#include "cli/read/numbers.h"
#include "cli/views/summary.h"
#include "lib/base/format.h"
#include "names.h"
#include "source.h"
#include "tool.h"

enum {
	MAX_PLACE_WIDTH = 48
};

struct line {
	const char *place; /* "FILE:LINE", or the module if that is unknown */
	const char *function; /* with those that it was inlined in */
	/* The key ends here. */
	uint64_t count, weight;
};

struct listing {
	struct profile *profile;
	const struct names_options *options;
	struct psample_table lines;
	struct source source;
	bool tool_is_missing;
	const char *bare; /* the hottest module with no lines */
	uint64_t bare_weight;
};

/* Cuts "FILE:LINE (discriminator 2)" to size; NULL for "??:0" or "FILE:?". */
static const char *parse_place(char *text)
{
	char *colon = text ? strrchr(text, ':') : NULL;

	if (!colon || colon[1] < '1' || colon[1] > '9')
		return NULL;
	colon[1 + strspn(colon + 1, "0123456789")] = '\0';
	return text;
}

/*
 * After an address come a function and a place, then the same for each that it
 * was inlined in. Reads on through the next address.
 */
static struct line read_answer(struct profile *profile, struct tool *tool)
{
	struct line line = { 0 };
	const char *text;

	while ((text = tool_answer(tool)) && strncmp(text, "0x", 2)) {
		const char *name = profile_format(profile, "%s", text);
		const char *place = parse_place(tool_answer(tool));

		if (line.function) {
			line.function = profile_format(
				profile, "%s, inlined in %s (%s)",
				line.function, name,
				place ? base_name(place) : "?");
		} else {
			line.function = name;
			if (place)
				line.place =
					profile_format(profile, "%s", place);
		}
	}
	return line;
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

/* Returns how many of the sites, from the first, it has asked about. */
static uint32_t ask(struct listing *listing, struct tool *tool,
		    const struct module *module, struct sites *sites)
{
	const struct names_options *options = listing->options;
	const char *command[] = { options->addr2line ? options->addr2line :
						       "addr2line",
				  "-a",
				  "-f",
				  "-i",
				  "-e",
				  module->symbol_file,
				  options->keep_mangled ? NULL : "-C",
				  NULL };
	struct source *source = &listing->source;
	uint32_t count = 0;
	uint64_t reach;
	int error;

	if (listing->tool_is_missing || !module->symbol_file ||
	    !source_open(source, module->symbol_file) ||
	    !source_has_lines(source) || !source_locate(source, module, sites))
		return 0;
	reach = reach_of(&source->elf);
	while (count < sites->count && sites->items[count].address < reach) {
		char address[20];

		psample_format(address, sizeof(address), "0x%llx",
			       ULL(sites->items[count++].address));
		tool_ask(tool, address);
	}
	error = count ? tool_start(tool, command) : 0;
	listing->tool_is_missing = error;
	if (error)
		say("cannot run %s: %s; install binutils, or give --addr2line PATH",
		    command[0], strerror(error));
	else if (count && !tool_answer(tool))
		say("%s gave no lines for %s; give --addr2line PATH with the board's toolchain's",
		    command[0], module->symbol_file);
	return count;
}

static void list_module(struct listing *listing, const struct module *module,
			struct sites *sites)
{
	struct profile *profile = listing->profile;
	uint32_t sampled = 0, asked;
	struct tool tool = { 0 };
	uint64_t bare = 0;

	for (uint32_t i = 0; i < sites->count; i++)
		if (sites->items[i].frame->self)
			sites->items[sampled++] = sites->items[i];
	sites->count = sampled;
	asked = sampled ? ask(listing, &tool, module, sites) : 0;
	for (uint32_t i = 0; i < sampled; i++) {
		const struct frame *frame = sites->items[i].frame;
		struct line line = read_answer(profile, &tool), *total;

		if (!line.place) {
			line.place = base_name(module->path);
			line.function =
				function_at(profile, frame->function)->name;
			bare += frame->self_weight;
		}
		total = table_item(&listing->lines, &line);
		total->count += frame->self;
		total->weight += frame->self_weight;
	}
	tool_finish(&tool);
	if (!asked && bare > listing->bare_weight &&
	    module->kind <= PSAMPLE_KIND_KERNEL_MODULE) {
		listing->bare = module->path;
		listing->bare_weight = bare;
	}
}

static int by_weight(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	int order = strcmp(a->place, b->place);

	if (a->weight != b->weight)
		return a->weight < b->weight ? 1 : -1;
	return order ? order : strcmp(a->function, b->function);
}

/* A terminal has no room for folders, but an editor wants them. */
static const char *place_of(const struct output *out, const struct line *line)
{
	return out->columns ? base_name(line->place) : line->place;
}

static void print_lines(struct output *out, const struct line *lines,
			uint32_t count, uint64_t all)
{
	unsigned most = out->columns ? out->columns / 3 : MAX_PLACE_WIDTH;
	unsigned width = 4;

	for (uint32_t i = 0; i < count; i++)
		width = PSAMPLE_MAX(width,
				    text_width(place_of(out, &lines[i])));
	width = PSAMPLE_MIN(width, most);
	print(out, "%7s %8s  %-*s  Function\n", "Self", "Samples", (int)width,
	      "Line");
	for (uint32_t i = 0; i < count; i++) {
		unsigned used;

		print(out, "%7s %8llu  ", share(lines[i].weight, all).text,
		      ULL(lines[i].count));
		used = print_cut(out, place_of(out, &lines[i]),
				 out->columns ? width : UINT16_MAX, AS_TEXT);
		print(out, "%*s  ", used < width ? (int)(width - used) : 0, "");
		print_last(out, lines[i].function, 20 + width);
	}
}

void show_lines(const struct view *view, const struct names_options *options)
{
	struct profile *profile = view->profile;
	struct output *out = view->out;
	struct listing listing = { .profile = profile, .options = options };
	struct sites *sites = sites_by_module(profile);
	uint64_t all = selected_weight(profile);
	uint32_t count, rows = 0;

	print_summary(out, profile);
	print(out, "\n");
	TABLE_INIT(&listing.lines, profile, struct line, function);
	source_init(&listing.source, profile);
	for (uint32_t id = 1; id <= profile->modules.array.count; id++)
		list_module(&listing, module_at(profile, id), &sites[id]);
	count = listing.lines.array.count;
	psample_sort(listing.lines.array.items, count, sizeof(struct line),
		     by_weight);
	FOR_EACH(const struct line, line, &listing.lines)
		rows += line->weight >= view->least &&
			(!view->rows || rows < view->rows);
	print_lines(out, listing.lines.array.items, rows, all);
	if (rows < count)
		print_line(out, "%u more; %s 0 shows them", count - rows,
			   rows && rows == view->rows ? "--rows" :
							"--percent-limit");
	if (listing.bare && !listing.tool_is_missing)
		print_line(
			out,
			"No line table for %s (%s); build it with -g, and give --symbol-dir DIR",
			base_name(listing.bare),
			share(listing.bare_weight, all).text);
	source_free(&listing.source);
	psample_table_free(&listing.lines);
	sites_free(profile, sites);
}
