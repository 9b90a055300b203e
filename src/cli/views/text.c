/* The hottest functions, or other groups, as a table. */
#include "lib/base/format.h"
#include "rows.h"
#include "summary.h"

enum {
	NAME_ROOM = 18
};

static const char *const titles[NR_KEYS] = { "Command", "PID",	 "TID",
					     "CPU",	"State", "Module",
					     "Function" };

struct layout {
	unsigned keys;
	unsigned widths[NR_KEYS];
};

/* The title if @row is NULL. */
static const char *cell(const struct row *row, enum key key,
			struct figure *number)
{
	if (!row)
		return titles[key];
	switch (key) {
	case BY_COMM:
		return row->group.comm;
	case BY_STATE:
		return state_names[row->group.state];
	case BY_MODULE:
		return base_name(row->path);
	case BY_FUNCTION:
		return row->name;
	default:
		psample_format(number->text, sizeof(number->text), "%u",
			       key == BY_PID ? row->group.pid :
			       key == BY_TID ? row->group.tid :
					       row->group.cpu);
		return number->text;
	}
}

static void widen(struct layout *layout, const struct output *out,
		  const struct row *row)
{
	struct figure number;

	for (enum key key = 0; key < BY_FUNCTION; key++) {
		unsigned width;

		if (!(layout->keys >> key & 1))
			continue;
		width = text_width(cell(row, key, &number));
		if (out->columns)
			width = PSAMPLE_MIN(width, out->columns / 5 + 2);
		layout->widths[key] = PSAMPLE_MAX(layout->widths[key], width);
	}
}

/* On a narrow terminal, columns that nobody asked for make way for names. */
static void make_room(struct layout *layout, const struct view *view)
{
	static const enum key spare[] = { BY_MODULE, BY_COMM };
	unsigned needed =
		NAME_ROOM + (waiting_in(view->profile->selected) ? 42 : 25);

	for (enum key key = 0; key < BY_FUNCTION; key++)
		needed += layout->widths[key] ? layout->widths[key] + 2 : 0;
	for (size_t i = 0; i < PSAMPLE_COUNT(spare); i++) {
		if (!view->out->columns || needed <= view->out->columns ||
		    !(layout->keys & 1 << BY_FUNCTION))
			return;
		if (view->keys & 1u << spare[i])
			continue;
		layout->keys &= ~(1u << spare[i]);
		needed -= layout->widths[spare[i]] + 2;
	}
}

static void print_row(const struct view *view, const struct layout *layout,
		      const struct row *row)
{
	static const struct weight none;
	struct output *out = view->out;
	unsigned used = print_shares(view, row ? &row->self : &none,
				     row ? &row->total : NULL);
	struct figure number;

	/* The shares of waiting leave a terminal no room for the count. */
	if (!waiting_in(view->profile->selected)) {
		if (row)
			print(out, "%8llu ", ULL(sum(&row->self)));
		else
			print(out, "%8s ", "Samples");
		used += 9;
	}
	if (row && row->function && row->function->kernel)
		print_colour(out, CYAN);
	for (enum key key = 0; layout->keys >> key; key++) {
		unsigned width = layout->widths[key];
		const char *text;

		if (!(layout->keys >> key & 1))
			continue;
		text = cell(row, key, &number);
		print(out, " ");
		used++;
		if (layout->keys >> key == 1 ||
		    (out->columns && used + width + 4 > out->columns)) {
			print_last(out, text, used);
			return;
		}
		print(out, "%*s",
		      (int)(width + 1 - print_cut(out, text, width, AS_TEXT)),
		      "");
		used += width + 1;
	}
}

static void print_table(const struct view *view, unsigned keys)
{
	struct layout layout = { .keys = keys };
	struct psample_table rows;
	uint32_t count = 0;
	struct row *shown;

	make_rows(&rows, view->profile, keys, view->by_total);
	shown = rows.array.items;
	widen(&layout, view->out, NULL);
	FOR_EACH(const struct row, row, &rows) {
		if (sum(&row->total) < view->least ||
		    (view->rows && count == view->rows))
			continue;
		widen(&layout, view->out, row);
		shown[count++] = *row;
	}
	make_room(&layout, view);
	print(view->out, "\n");
	print_row(view, &layout, NULL);
	for (uint32_t i = 0; i < count; i++)
		print_row(view, &layout, &shown[i]);
	if (count < rows.array.count)
		print_line(view->out, "%u more; %s 0 shows them",
			   rows.array.count - count,
			   view->rows && count == view->rows ?
				   "--rows" :
				   "--percent-limit");
	psample_table_free(&rows);
}

void show_text(const struct view *view)
{
	unsigned keys = view->keys ? view->keys : 1 << BY_FUNCTION;
	struct profile *profile = view->profile;

	print_summary(view->out, profile);
	if (!profile->counts.array.count)
		return;
	if (!view->keys && profile->run.flags & PSAMPLE_FLAG_WHOLE_CPUS)
		keys |= 1 << BY_COMM;
	if (keys & 1 << BY_FUNCTION)
		keys |= 1 << BY_MODULE;
	if (keys & 1 << BY_TID)
		keys |= 1 << BY_COMM;
	print_table(view, keys);
}
