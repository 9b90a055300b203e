/* psample annotate: a function's lines and instructions, with their shares. */
#include "cli/cli.h"
#include "cli/read/input.h"
#include "cli/read/match.h"
#include "cli/read/select.h"
#include "cli/views/summary.h"
#include "show.h"

enum {
	FLAG_SYMBOL_DIR = FLAG_LONG,
	FLAG_SOURCE_DIR,
	FLAG_OBJDUMP,
	FLAG_ADDR2LINE,
	FLAG_EVENT,
	FLAG_ALL,
	FLAG_FULL_NAMES,
	FLAG_NO_DEMANGLE,
	FLAG_IGNORED
};

enum {
	/* A small function can be inlined in hundreds of others. */
	MAX_REGIONS = 5
};

static const struct flag flags[] = {
	{ 'i', "input", "FILE", "a capture or log; default psample.data" },
	{ FLAG_SYMBOL_DIR, "symbol-dir", "DIR",
	  "find unstripped files under DIR" },
	{ FLAG_SOURCE_DIR, "source-dir", "DIR", "find moved sources in DIR" },
	{ FLAG_OBJDUMP, "objdump", "PATH", "the tool for instructions" },
	{ FLAG_ADDR2LINE, "addr2line", "PATH", "the tool for lines" },
	{ FLAG_EVENT, "event", "NAME", "show this event; default the first" },
	{ 'c', "comms", "NAMES", "only these commands" },
	{ 'd', "dsos", "NAMES", "only these modules" },
	{ FLAG_ALL, "all", NULL, "leave out no cold code" },
	{ FLAG_FULL_NAMES, "full-names", NULL,
	  "do not shorten C++ and Rust names" },
	{ FLAG_NO_DEMANGLE, "no-demangle", NULL,
	  "keep C++ and Rust names as they are" },
	{ FLAG_IGNORED, "stdio", NULL, NULL },
	{ 0 }
};

struct annotate {
	struct profile profile;
	const char *function, *path;
	struct filter filter;
	struct names_options names;
	struct objdump objdump;
	struct page page;
};

static void take_path(struct annotate *annotate, const char *path)
{
	if (annotate->path)
		die(STATUS_USAGE,
		    "annotate takes one function and one capture; put a name with spaces in quotes");
	annotate->path = path;
}

static void take_flag(struct annotate *annotate, int flag, const char *value)
{
	if (flag == 'i')
		take_path(annotate, value);
	else if (flag == FLAG_SYMBOL_DIR)
		names_add_dir(&annotate->names, value);
	else if (flag == FLAG_SOURCE_DIR)
		names_add_source_dir(&annotate->names, value);
	else if (flag == FLAG_OBJDUMP)
		annotate->objdump.program = value;
	else if (flag == FLAG_ADDR2LINE)
		annotate->names.addr2line = value;
	else if (flag == FLAG_EVENT)
		annotate->filter.event = value;
	else if (flag == 'c')
		annotate->filter.comms = value;
	else if (flag == 'd')
		annotate->filter.modules = value;
	else if (flag == FLAG_ALL)
		annotate->page.all = true;
	else if (flag == FLAG_FULL_NAMES)
		annotate->filter.full_names = annotate->page.full_names = true;
	else if (flag == FLAG_NO_DEMANGLE)
		annotate->names.keep_mangled = true;
}

/* For "libfoo.so+0x1a2b", the function there, even if it has a name by now. */
static const char *name_at(const struct profile *profile, const char *text)
{
	const char *plus = strrchr(text, '+');
	uint64_t address;
	char *end;

	if (!plus || strncmp(plus, "+0x", 3))
		return text;
	address = strtoull(plus + 1, &end, 16);
	FOR_EACH(const struct frame, frame, &profile->frames) {
		const char *file =
			base_name(module_at(profile, frame->module)->path);

		if (!*end && !frame->inlined && frame->start <= address &&
		    address <= frame->address &&
		    strlen(file) == (size_t)(plus - text) &&
		    !strncmp(file, text, strlen(file)))
			return function_at(profile, frame->function)->name;
	}
	return text;
}

static void choose_functions(struct profile *profile, const char *name)
{
	bool *listed = match_functions(profile, name_at(profile, name), false);
	bool found = listed[0], has_file = false;

	for (uint32_t id = 1; id <= profile->functions.array.count; id++) {
		struct function *function = function_at(profile, id);

		listed[id] &= module_at(profile, function->module)->kind <=
			      PSAMPLE_KIND_KERNEL_MODULE;
		has_file |= listed[id];
		function->wanted &= listed[id];
	}
	psample_free(&profile->memory, listed);
	if (!found)
		die(STATUS_FAILURE,
		    "no sample is in a function '%s'; 'psample report --rows 0' lists them, and --symbol-dir DIR adds names",
		    name);
	if (!has_file)
		die(STATUS_FAILURE,
		    "'%s' is in no file, as with JIT code, so its instructions are not known; 'psample report --callers' shows what calls it",
		    name);
}

static void show(struct annotate *annotate, struct psample_table *regions)
{
	struct profile *profile = &annotate->profile;
	struct page *page = &annotate->page;
	struct region *all = regions->array.items;
	uint32_t count = regions->array.count;
	uint32_t shown = page->all || count < MAX_REGIONS ? count : MAX_REGIONS;

	page->profile = profile;
	for (uint32_t i = 0; i < count; i++)
		page->weight += all[i].weight;
	for (uint32_t i = 0; i < shown; i++)
		region_read(&all[i], profile, &annotate->names,
			    &annotate->objdump);
	open_output(&page->out, NULL);
	listings_init(&page->listings, profile, &annotate->names);
	print_warnings(&page->out, profile);
	for (uint32_t i = 0; i < shown; i++) {
		print(&page->out, "%s", i ? "\n" : "");
		show_region(page, &all[i]);
		region_free(&all[i], profile);
	}
	if (shown < count)
		print_line(&page->out, "%u more copies of it; --all shows them",
			   count - shown);
	if (!has_line_table(profile, module_at(profile, all->module)))
		print_line(
			&page->out,
			"No line table for %s; build it with -g, and give --symbol-dir DIR",
			base_name(module_at(profile, all->module)->path));
	print_missing_source(&page->listings, &page->out);
	listings_free(&page->listings);
	close_output(&page->out);
}

static int run(char **arguments)
{
	struct parser parser = { .command = &annotate_command,
				 .rest = arguments };
	struct annotate annotate = { .filter.for_people = true,
				     .names.inlines = true };
	struct profile *profile = &annotate.profile;
	struct psample_table regions;

	for (int flag; (flag = next_flag(&parser)) || *parser.rest;)
		if (flag)
			take_flag(&annotate, flag, parser.value);
		else if (annotate.function)
			take_path(&annotate, *parser.rest++);
		else
			annotate.function = *parser.rest++;
	if (!annotate.function)
		die(STATUS_USAGE,
		    "annotate needs a function; 'psample report' lists the hottest");
	profile_init(profile);
	read_input(profile,
		   &(struct input){ .path = annotate.path ? annotate.path :
							    "psample.data" });
	names_resolve(profile, &annotate.names);
	profile_select(profile, &annotate.filter);
	choose_functions(profile, annotate.function);
	find_regions(profile, &regions);
	if (!regions.array.count)
		die(STATUS_FAILURE,
		    "no sample is in the code of '%s' itself; 'psample report --callees' shows where its time went",
		    annotate.function);
	show(&annotate, &regions);
	psample_table_free(&regions);
	profile_free(profile);
	return 0;
}

const struct command annotate_command = {
	.usage = "[FLAGS] FUNCTION [FILE]",
	.flags = flags,
	.run = run,
};
