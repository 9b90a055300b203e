/* The hottest functions, or other groups, as a table. */
#include "cli/read/extension.h"
#include "columns.h"
#include "rows.h"
#include "summary.h"

enum {
	NAME_ROOM = 18
};

static const char *const titles[NR_KEYS] = {
	[BY_COMM] = "Command",	[BY_PID] = "PID",	    [BY_TID] = "TID",
	[BY_CPU] = "CPU",	[BY_STATE] = "State",	    [BY_SPAN] = "Span",
	[BY_MODULE] = "Module", [BY_FUNCTION] = "Function",
};

struct layout {
	unsigned keys;
	unsigned widths[NR_KEYS];
};

struct process {
	uint32_t pid;
	/* The key ends here. */
	const char *comm;
};

/* The title if @row is NULL. A row's function is not among the cells. */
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
	case BY_SPAN:
		return ON_HOST && row->group.span ? row->group.span : "[none]";
	case BY_MODULE:
		return base_name(row->path);
	default:
		*number = decimal(key == BY_PID ? row->group.pid :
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
static void make_room(struct layout *layout, const struct view *view,
		      unsigned used)
{
	static const enum key spare[] = { BY_MODULE, BY_COMM };
	unsigned needed = NAME_ROOM + used;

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

/* Their titles if @row is NULL. Returns the width that they took. */
static unsigned print_figures(const struct view *view, const struct row *row)
{
	static const struct amount none;
	const struct amount *self = row ? &row->self : &none;
	struct profile *profile = view->profile;
	struct output *out = view->out;
	unsigned used = 0;

	if (view->every_event) {
		if (!row)
			print_colour(out, BOLD);
		for (uint32_t i = 0; i < profile->nr_events; i++)
			used += print_column(
				out, profile->events[i].name,
				row ? percent(row->shares[i]).text : NULL);
		return used;
	}
	used = print_shares(view, self, row ? &row->total : NULL);
	/* The milliseconds of waiting leave a terminal no room for more. */
	if (has_waiting(profile))
		return used;
	used += print_column(out, " Samples",
			     row ? decimal(sum(self->counts)).text : NULL);
	if (is_clock(profile->event))
		used += print_column(out, " Self ms",
				     row ? in_ms(sum(self->weights)).text :
					   NULL);
	return used;
}

static void print_keys(struct output *out, const struct layout *layout,
		       const struct row *row, unsigned used)
{
	struct figure number;

	if (row && row->function && row->function->kernel)
		print_colour(out, CYAN);
	for (enum key key = 0; layout->keys >> key; key++) {
		unsigned width = layout->widths[key];
		const char *text;

		if (!(layout->keys >> key & 1))
			continue;
		print(out, " ");
		used++;
		if (row && row->function && key == BY_FUNCTION) {
			print_function(out, row->function, false, used);
			return;
		}
		text = cell(row, key, &number);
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

/* A process goes by its main thread's last name, or else by any thread's. */
static void name_processes(struct profile *profile, struct rows *rows)
{
	struct psample_table processes;
	struct process *process;

	TABLE_INIT(&processes, profile, struct process, pid);
	FOR_EACH(const struct thread, thread, &profile->threads) {
		process = table_item(&processes, &thread->pid);
		if (!process->comm || thread->tid == thread->pid)
			process->comm = thread->comm;
	}
	FOR_EACH_IN(struct row, row, &rows->shown) {
		process = table_item(&processes, &row->group.pid);
		row->group.comm = process->comm;
	}
	psample_table_free(&processes);
}

static void print_table(const struct view *view, unsigned keys)
{
	struct layout layout = { .keys = keys };
	struct output *out = view->out;
	struct rows rows;
	unsigned used;

	make_rows(&rows, view, keys);
	if (ON_HOST && keys & 1 << BY_PID && !(keys & 1 << BY_COMM)) {
		name_processes(view->profile, &rows);
		layout.keys |= 1 << BY_COMM;
	}
	widen(&layout, out, NULL);
	FOR_EACH_IN(const struct row, row, &rows.shown)
		widen(&layout, out, row);
	print(out, "\n");
	used = print_figures(view, NULL);
	make_room(&layout, view, used);
	print_keys(out, &layout, NULL, used);
	FOR_EACH_IN(const struct row, row, &rows.shown)
		print_keys(out, &layout, row, print_figures(view, row));
	if (rows.nr_hidden)
		print_line(out, "%u more; %s 0 shows them", rows.nr_hidden,
			   view->rows && rows.shown.count == view->rows ?
				   "--rows" :
				   "--percent-limit");
	free_rows(&rows, view);
}

/* Whether any took the table's place. */
static bool show_extensions(const struct view *view)
{
	bool shown = false;

	FOR_EACH_EXTENSION(extension, view->profile) {
		if (extension->show_text)
			extension->show_text(extension, view);
		shown |= extension->show_text != NULL;
	}
	return shown;
}

void show_text(const struct view *view)
{
	unsigned keys = view->keys ? view->keys : 1 << BY_FUNCTION;
	struct profile *profile = view->profile;

	print_summary(view->out, profile);
	if (show_extensions(view) ||
	    (!profile->event->counts.count && !view->every_event))
		return;
	if (!view->keys && !(ON_HOST && view->merge_threads) &&
	    profile->recording.flags & PSAMPLE_FLAG_WHOLE_CPUS)
		keys |= 1 << BY_COMM;
	if (keys & 1 << BY_FUNCTION)
		keys |= 1 << BY_MODULE;
	if (keys & 1 << BY_TID)
		keys |= 1 << BY_COMM;
	print_table(view, keys);
}
