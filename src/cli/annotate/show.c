#include "show.h"

#include "cli/read/short_name.h"

enum {
	HOT_PERCENT = 5,
	WARM_PERCENT = 1,
	MAX_HOT_ROWS = 8,
	/* Longer code is shown only this many instructions around samples. */
	MAX_UNFOLDED = 100,
	CONTEXT = 6,
	SHARE_COLUMNS = 19
};

struct line {
	const char *file; /* NULL if it is unknown */
	uint64_t number;
};

/* Where an instruction is from: in the function, and in the last inlinee. */
struct origin {
	struct line own, inner;
	/* The key ends here. */
	const char *inlinee;
	uint64_t samples, weight;
	uint64_t own_weight; /* of all with that line of the function's own */
};

struct sheet {
	struct page *page;
	struct output *out;
	const struct region *region;
	const struct function *function;
	const struct instruction *instructions;
	uint32_t count;
};

static bool is_at_least(const struct sheet *sheet, uint64_t weight,
			unsigned percent)
{
	return hundredths(weight, sheet->page->weight) >=
	       100 * (uint64_t)percent;
}

static const char *label_of(const struct sheet *sheet, const char *name)
{
	const struct function function = { .name = name,
					   .module = sheet->region->module };

	if (sheet->page->full_names)
		return name;
	return short_name_of(sheet->page->profile, &function);
}

static bool same_line(const struct line *a, const struct line *b)
{
	return a->file == b->file && a->number == b->number;
}

/* NULL if it is only a neighbour of the function, which was inlined. */
static const struct frame *own_frame(const struct sheet *sheet,
				     const struct instruction *instruction)
{
	const struct profile *names = sheet->region->names;
	const struct frame *frame = frame_at(names, instruction->frame), *own;

	if (!sheet->function->inlined)
		return frame;
	own = frame_called(names, frame, sheet->function->name);
	return own || !instruction->samples ? own : frame;
}

static struct origin origin_of(const struct sheet *sheet,
			       const struct instruction *instruction)
{
	const struct frame *own = own_frame(sheet, instruction);
	const struct frame *inner = innermost(sheet->region->names, own);
	struct origin origin = { .own = { own->file, own->line } };

	if (inner != own) {
		origin.inner = (struct line){ inner->file, inner->line };
		origin.inlinee = inner->name;
	}
	return origin;
}

static void print_share(const struct sheet *sheet, uint64_t weight,
			uint64_t samples)
{
	bool is_hot = is_at_least(sheet, weight, HOT_PERCENT);

	if (!samples) {
		print(sheet->out, "%*s", SHARE_COLUMNS, "");
		return;
	}
	print_colour(sheet->out, is_hot ? RED : BOLD);
	print(sheet->out, "%7s %8llu %c ",
	      share(weight, sheet->page->weight).text, ULL(samples),
	      is_hot ? '>' : ' ');
}

/* Ends a row with "file.c:12  its text"; @inlinee may be NULL. */
static void print_source(const struct sheet *sheet, const struct line *line,
			 const char *inlinee)
{
	struct page *page = sheet->page;
	struct profile *profile = page->profile;
	const char *text = NULL, *row = "(no line)";

	if (line->file) {
		text = line_text(&page->listings,
				 module_at(profile, sheet->region->module),
				 line->file, (uint32_t)line->number);
		row = profile_format(profile, "%s:%llu", base_name(line->file),
				     ULL(line->number));
	}
	if (text)
		row = profile_format(profile, "%s  %s", row, text);
	if (inlinee)
		row = profile_format(profile, "  %s  (in %s)", row,
				     label_of(sheet, inlinee));
	print_last(sheet->out, row, SHARE_COLUMNS);
}

static void print_instruction(const struct sheet *sheet,
			      const struct instruction *instruction)
{
	struct profile *profile = sheet->page->profile;
	const struct frame *callee = psample_table_at(
		&sheet->region->names->frames, instruction->callee);
	const char *row = profile_format(profile, "%10llx:  %s",
					 ULL(instruction->address),
					 instruction->text);

	if (callee && callee->name && callee->start == callee->address)
		row = profile_format(profile, "%s <%s>", row,
				     label_of(sheet, callee->name));
	print_share(sheet, instruction->weight, instruction->samples);
	print_last(sheet->out, row, SHARE_COLUMNS);
}

static int by_heat(const void *left, const void *right)
{
	const struct origin *a = left, *b = right;

	if (a->own_weight != b->own_weight)
		return COMPARE(b->own_weight, a->own_weight);
	if (!same_line(&a->own, &b->own))
		return a->own.number != b->own.number ?
			       COMPARE(a->own.number, b->own.number) :
			       strcmp(a->own.file, b->own.file);
	if (!a->inlinee != !b->inlinee)
		return a->inlinee ? 1 : -1;
	return COMPARE(b->weight, a->weight);
}

/* A row for each line of the function, and for each inlined line under it. */
static void add_up_lines(const struct sheet *sheet, struct psample_table *rows)
{
	for (uint32_t i = 0; i < sheet->count; i++) {
		const struct instruction *instruction = &sheet->instructions[i];
		struct origin keys[2] = { 0 };

		if (!instruction->samples)
			continue;
		keys[1] = origin_of(sheet, instruction);
		keys[0].own = keys[1].own;
		for (int level = 0; level <= !!keys[1].inner.file; level++) {
			struct origin *row = table_item(rows, &keys[level]);

			row->inlinee = keys[level].inlinee;
			row->samples += instruction->samples;
			row->weight += instruction->weight;
		}
	}
	FOR_EACH(struct origin, row, rows) {
		const struct origin key = { .own = row->own };

		row->own_weight =
			((struct origin *)table_item(rows, &key))->weight;
	}
	psample_sort(rows->array.items, rows->array.count,
		     sizeof(struct origin), by_heat);
}

static void print_hot_lines(const struct sheet *sheet)
{
	struct psample_table rows;
	unsigned shown = 0;

	TABLE_INIT(&rows, sheet->page->profile, struct origin, inner);
	add_up_lines(sheet, &rows);
	FOR_EACH(const struct origin, row, &rows) {
		if (!is_at_least(sheet, row->weight,
				 row->inlinee ? HOT_PERCENT : WARM_PERCENT))
			continue;
		if (!row->inlinee && shown++ == MAX_HOT_ROWS)
			break;
		if (!row->inlinee && shown == 1)
			print(sheet->out,
			      "\n  Share  Samples   Hottest lines\n");
		print_share(sheet, row->weight, row->samples);
		print_source(sheet, row->inlinee ? &row->inner : &row->own,
			     row->inlinee);
	}
	psample_table_free(&rows);
}

static bool is_shown(const struct sheet *sheet, uint32_t index)
{
	uint32_t end = PSAMPLE_MIN(index + CONTEXT + 1, sheet->count);

	if (!own_frame(sheet, &sheet->instructions[index]))
		return false;
	if (sheet->page->all || sheet->count <= MAX_UNFOLDED)
		return true;
	for (uint32_t i = index - PSAMPLE_MIN(index, (uint32_t)CONTEXT);
	     i < end; i++)
		if (sheet->instructions[i].samples)
			return true;
	return false;
}

static void print_origin(const struct sheet *sheet, const struct origin *origin,
			 const struct origin *last)
{
	bool moved = !same_line(&origin->own, &last->own);
	bool came_back = !origin->inlinee && last->inlinee;

	if (origin->own.file && (moved || came_back)) {
		print_share(sheet, 0, 0);
		print_colour(sheet->out, CYAN);
		print_source(sheet, &origin->own, NULL);
	}
	if (origin->inner.file &&
	    (moved || !same_line(&origin->inner, &last->inner))) {
		print_share(sheet, 0, 0);
		print_colour(sheet->out, CYAN);
		print_source(sheet, &origin->inner, origin->inlinee);
	}
}

static void print_gap(const struct sheet *sheet, uint32_t count)
{
	if (count)
		print(sheet->out, "%*s... %u instruction%s\n", SHARE_COLUMNS,
		      "", count, count == 1 ? "" : "s");
}

static void print_code(const struct sheet *sheet)
{
	struct origin last = { 0 };
	uint32_t hidden = 0;

	print(sheet->out, "\n  Share  Samples   Code\n");
	for (uint32_t i = 0; i < sheet->count; i++) {
		struct origin origin;

		if (!is_shown(sheet, i)) {
			hidden++;
			continue;
		}
		print_gap(sheet, hidden);
		hidden = 0;
		origin = origin_of(sheet, &sheet->instructions[i]);
		print_origin(sheet, &origin, &last);
		print_instruction(sheet, &sheet->instructions[i]);
		last = origin;
	}
	print_gap(sheet, hidden);
}

void show_region(struct page *page, const struct region *region)
{
	struct profile *profile = page->profile;
	const struct function *function =
		function_at(profile, region->function);
	const struct sheet sheet = { page,
				     &page->out,
				     region,
				     function,
				     region->code.instructions.items,
				     region->code.instructions.count };

	print_line(sheet.out, "%s%s%s, in %s: %s of %s, %llu sample%s",
		   function->label, function->inlined ? ", inlined in " : "",
		   function->inlined ?
			   function_at(profile, region->outer)->label :
			   "",
		   base_name(function->path),
		   share(region->weight, selected_weight(profile)).text,
		   profile->event->name, ULL(region->samples),
		   region->samples == 1 ? "" : "s");
	if (!region->is_whole && *sheet.instructions->text)
		print_line(
			sheet.out,
			"No symbol gives its size, so this is the code around its samples.");
	if (region->has_lines)
		print_hot_lines(&sheet);
	print_code(&sheet);
}
