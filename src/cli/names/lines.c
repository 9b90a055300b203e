/* The hottest source lines, with their text. */
#include "cli/views/summary.h"
#include "inlines.h"
#include "listing.h"

enum {
	MAX_PLACE_WIDTH = 48,
	SHARE_COLUMNS = 18
};

struct line {
	const char *place; /* "FILE:LINE", or the module if that is unknown */
	const char *function; /* with those that it was inlined in */
	/* The key ends here. */
	const struct frame *frame;
	uint64_t samples, weight;
};

/* Such as "mix, inlined in hidden (named.c:22)". */
static const char *chain_of(struct profile *profile, const struct frame *frame)
{
	const char *callers = "";

	for (; frame->inlinee; frame = inlinee_of(profile, frame))
		callers = profile_format(
			profile, ", inlined in %s (%s:%u)%s",
			function_at(profile, frame->function)->label,
			frame->file ? base_name(frame->file) : "?", frame->line,
			callers);
	return profile_format(profile, "%s%s",
			      function_at(profile, frame->function)->label,
			      callers);
}

static void add_line(struct profile *profile, struct psample_table *lines,
		     const struct frame *outer)
{
	const struct frame *frame = innermost(profile, outer);
	struct line key = { .function = chain_of(profile, outer) }, *line;

	key.place = frame->file ?
			    profile_format(profile, "%s:%u", frame->file,
					   frame->line) :
			    base_name(module_at(profile, frame->module)->path);
	line = table_item(lines, &key);
	line->frame = frame;
	line->samples += frame->self;
	line->weight += frame->self_weight;
}

static int by_weight(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	int order = strcmp(a->place, b->place);

	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	return order ? order : strcmp(a->function, b->function);
}

/* A terminal has no room for folders, but an editor wants them. */
static const char *place_of(const struct output *out, const struct line *line)
{
	return out->columns ? base_name(line->place) : line->place;
}

static void print_text(struct output *out, struct listings *listings,
		       const struct frame *frame)
{
	const char *text =
		frame->file ?
			line_text(listings,
				  module_at(listings->profile, frame->module),
				  frame->file, frame->line) :
			NULL;

	if (!text)
		return;
	print(out, "%*s", SHARE_COLUMNS + 2, "");
	print_colour(out, CYAN);
	print_last(out, text, SHARE_COLUMNS + 2);
}

static void print_lines(struct output *out, struct listings *listings,
			const struct line *lines, uint32_t count, uint64_t all)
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
		      ULL(lines[i].samples));
		used = print_cut(out, place_of(out, &lines[i]),
				 out->columns ? width : UINT16_MAX, AS_TEXT);
		print(out, "%*s  ", used < width ? (int)(width - used) : 0, "");
		print_last(out, lines[i].function, SHARE_COLUMNS + width + 2);
		print_text(out, listings, lines[i].frame);
	}
}

/* Of the modules that could have lines and have none, the hottest. */
static void print_bare_module(struct output *out, struct profile *profile,
			      uint64_t all)
{
	uint32_t count = profile->modules.array.count, hottest = 0;
	uint64_t *weights = profile_alloc(profile, count + 1, sizeof(*weights));

	FOR_EACH(const struct frame, frame, &profile->frames)
		weights[frame->module] += frame->self_weight;
	for (uint32_t id = 1; id <= count; id++)
		if (weights[id] > weights[hottest] &&
		    module_at(profile, id)->kind <=
			    PSAMPLE_KIND_KERNEL_MODULE &&
		    !has_line_table(profile, module_at(profile, id)))
			hottest = id;
	if (hottest)
		print_line(
			out,
			"No line table for %s (%s); build it with -g, and give --symbol-dir DIR",
			base_name(module_at(profile, hottest)->path),
			share(weights[hottest], all).text);
	psample_free(&profile->memory, weights);
}

void show_lines(const struct view *view, const struct names_options *options)
{
	struct profile *profile = view->profile;
	struct output *out = view->out;
	uint64_t all = selected_weight(profile);
	struct psample_table lines;
	struct listings listings;
	/* A row takes two lines of a screen. */
	unsigned most = view->rows == screenful(out) ? view->rows / 2 :
						       view->rows;
	uint32_t count, rows = 0;

	print_summary(out, profile);
	print(out, "\n");
	TABLE_INIT(&lines, profile, struct line, function);
	FOR_EACH(const struct frame, frame, &profile->frames)
		if (!frame->inlined && innermost(profile, frame)->self)
			add_line(profile, &lines, frame);
	count = lines.array.count;
	psample_sort(lines.array.items, count, sizeof(struct line), by_weight);
	FOR_EACH(const struct line, line, &lines)
		rows += line->weight >= view->least && (!most || rows < most);
	listings_init(&listings, profile, options);
	print_lines(out, &listings, lines.array.items, rows, all);
	if (rows < count)
		print_line(out, "%u more; %s 0 shows them", count - rows,
			   rows && rows == most ? "--rows" : "--percent-limit");
	print_bare_module(out, profile, all);
	print_missing_source(&listings, out);
	listings_free(&listings);
	psample_table_free(&lines);
}
