#include "flame.h"

#include "cli/views/columns.h"
#include "cli/views/summary.h"

/* In pixels; the script has the same numbers. */
enum {
	WIDTH = 1200,
	MARGIN = 10,
	SPAN = WIDTH - 2 * MARGIN,
	ROW = 17,
	LINE_LETTERS = 160,
	/* A taller graph hangs from the top, not to open on thin spires. */
	MAX_UPRIGHT_ROWS = 48,
	/* Frames under one part in this many are left out. */
	FINEST = 20000
};

enum paint {
	PAINT_PROGRAM,
	PAINT_LIBRARY,
	PAINT_JIT,
	PAINT_KERNEL,
	PAINT_BLOCKED,
	PAINT_PREEMPTED,
	PAINT_GREW,
	PAINT_SHRANK,
	PAINT_LABEL
};

struct colour {
	unsigned red, green, blue;
};

static const struct {
	const char *legend;
	struct colour colour;
} paints[] = {
	[PAINT_PROGRAM] = { "program", { 255, 165, 105 } },
	[PAINT_LIBRARY] = { "library", { 250, 230, 130 } },
	[PAINT_JIT] = { "JIT", { 250, 185, 205 } },
	[PAINT_KERNEL] = { "kernel", { 150, 215, 150 } },
	[PAINT_BLOCKED] = { "blocked", { 150, 195, 255 } },
	[PAINT_PREEMPTED] = { "preempted", { 200, 180, 250 } },
	[PAINT_GREW] = { "grew", { 255, 105, 95 } },
	[PAINT_SHRANK] = { "shrank", { 95, 155, 255 } },
	[PAINT_LABEL] = { NULL, { 225, 225, 225 } },
};

struct graph {
	struct flame *flame;
	struct profile *profile;
	struct output *out;
	struct tree *tree;
	uint64_t all, least;
	unsigned step;	 /* from a frame to its callees; it wraps to go up */
	unsigned paints; /* the set of those that were used */
	bool trimmed;
};

struct box {
	const char *name, *label, *module;
	const struct flame_change *change;
	enum paint paint;
	bool inlined;
	uint64_t at; /* the weight to its left */
	struct amount amount;
	unsigned y;
};

static struct figure pixels(uint64_t in_hundredths)
{
	return seconds(in_hundredths * 10000);
}

/* In hundredths of a pixel. */
static uint64_t width_of(const struct graph *graph, uint64_t weight)
{
	return (uint64_t)((double)weight * SPAN * 100 / (double)graph->all);
}

static unsigned blend(unsigned from, unsigned to, unsigned percent)
{
	return (from * (100 - percent) + to * percent) / 100;
}

/* A name keeps its shade in every graph; a small change is paler. */
static struct colour colour_of(const struct box *box)
{
	struct colour own = paints[box->paint].colour;
	struct colour grey = paints[PAINT_LABEL].colour;
	unsigned shade = psample_crc32(0, box->name, strlen(box->name)) % 24;
	unsigned heat;

	if (!box->change)
		return (struct colour){ own.red - shade / 2, own.green - shade,
					own.blue - shade };
	heat = (unsigned)abs(box->change->heat);
	return (struct colour){ blend(grey.red, own.red, heat),
				blend(grey.green, own.green, heat),
				blend(grey.blue, own.blue, heat) };
}

static void print_fill(struct output *out, struct colour colour)
{
	print(out, " fill=\"#%02x%02x%02x\"/>", colour.red, colour.green,
	      colour.blue);
}

static void print_attribute(struct output *out, const char *name,
			    const char *text)
{
	print(out, " %s=\"", name);
	print_escaped(out, text, AS_XML);
	print(out, "\"");
}

static void print_tooltip(const struct graph *graph, const struct box *box)
{
	const struct amount *amount = &box->amount;
	const struct event *event = graph->profile->event;
	uint64_t weight = sum(amount->weights);
	struct output *out = graph->out;

	print(out, "<title>");
	print_escaped(out, box->name, AS_XML);
	print(out, "%s (", box->inlined ? INLINED_MARK : "");
	if (amount->counts[RUNNING])
		print(out, "%llu samples, ", ULL(amount->counts[RUNNING]));
	print_escaped(out, weight_text(graph->profile, event, weight), AS_XML);
	print(out, ", %s", share(weight, graph->all).text);
	for (int i = BLOCKED; i < NR_ACTIVITIES; i++)
		if (amount->weights[i])
			print(out, ", %s ms %s", in_ms(amount->weights[i]).text,
			      activity_names[i]);
	print_escaped(out, box->change ? box->change->text : "", AS_XML);
	print(out, ")</title>");
}

static void draw_box(struct graph *graph, const struct box *box)
{
	struct output *out = graph->out;
	uint64_t unit = graph->profile->event->unit;
	uint64_t size = sum(box->amount.weights);
	uint64_t x = MARGIN * 100 + width_of(graph, box->at);
	uint64_t width = width_of(graph, size);
	unsigned room = width > 400 ? (unsigned)(width - 400) / 730 : 0;
	const char *marked = box->inlined ? profile_format(graph->profile,
							   "%s" INLINED_MARK,
							   box->label) :
					    box->label;

	graph->paints |= 1u << box->paint;
	print(out, "<g%s data-at=\"%llu\" data-size=\"%llu\"",
	      box->inlined ? " class=\"inlined\"" : "", ULL(box->at / unit),
	      ULL(size / unit));
	print_attribute(out, "data-in", box->module ? box->module : "");
	if (box->label != box->name)
		print_attribute(out, "data-label", marked);
	print(out, ">");
	print_tooltip(graph, box);
	print(out,
	      "<rect x=\"%s\" y=\"%u\" width=\"%s\" height=\"%u\" rx=\"2\"",
	      pixels(x).text, box->y, pixels(width).text, ROW - 1);
	print_fill(out, colour_of(box));
	print(out, "<text x=\"%s\" y=\"%u\">", pixels(x + 300).text,
	      box->y + 12);
	if (text_width(marked) <= room)
		print_escaped(out, marked, AS_XML);
	else if (room >= 4)
		print_name(out, box->label, room, AS_XML);
	print(out, "</text></g>\n");
}

/* Each stack that waited is capped with the reason. */
static void draw_waiting(struct graph *graph, const struct node *node,
			 uint64_t at, unsigned y)
{
	struct amount self = self_of(graph->tree, node);

	for (unsigned i = BLOCKED; i < NR_ACTIVITIES; i++) {
		struct box box = {
			.name = i == BLOCKED ? "[blocked]" : "[preempted]",
			.paint = i == BLOCKED ? PAINT_BLOCKED : PAINT_PREEMPTED,
			.at = at,
			.y = y
		};

		box.label = box.name;
		box.amount.weights[i] = self.weights[i];
		if (self.weights[i] >= graph->least)
			draw_box(graph, &box);
		at += self.weights[i];
	}
}

static enum paint paint_of(const struct profile *profile,
			   const struct function *function)
{
	if (function->kernel)
		return PAINT_KERNEL;
	if (is_label(profile, function))
		return PAINT_LABEL;
	if (module_at(profile, function->module)->kind ==
	    PSAMPLE_KIND_ANONYMOUS)
		return PAINT_JIT;
	return is_library(function->path) ? PAINT_LIBRARY : PAINT_PROGRAM;
}

static void draw_node(struct graph *graph, uint32_t id, uint64_t at, unsigned y)
{
	struct tree *tree = graph->tree;
	struct node *node = node_at(tree, id);
	const struct function *function = function_of(tree, node);
	struct box box = { .name = node_name(tree, node),
			   .paint = PAINT_LABEL,
			   .at = at,
			   .amount = node->total,
			   .y = y };

	if (weight_of(node) < graph->least)
		return;
	box.label = function ? function->label : box.name;
	if (function) {
		box.module = function->name == function->path ? NULL :
								function->path;
		box.paint = paint_of(graph->profile, function);
		box.inlined = function->inlined;
	}
	if (graph->flame->changes) {
		box.change = &graph->flame->changes[id];
		box.paint = box.change->heat > 0 ? PAINT_GREW : PAINT_SHRANK;
	}
	draw_box(graph, &box);
	for (id = sorted_children(tree, node, true); id;
	     id = node_at(tree, id)->sibling) {
		draw_node(graph, id, at, y + graph->step);
		at += weight_of(node_at(tree, id));
	}
	draw_waiting(graph, node, at, y + graph->step);
}

static unsigned count_rows(struct graph *graph, const struct node *node)
{
	struct amount self = self_of(graph->tree, node);
	unsigned above = sum(self.weights) > self.weights[RUNNING];

	if (weight_of(node) < graph->least) {
		graph->trimmed = graph->all;
		return 0;
	}
	for (uint32_t id = node->child; id;
	     id = node_at(graph->tree, id)->sibling) {
		unsigned rows = count_rows(graph, node_at(graph->tree, id));

		above = PSAMPLE_MAX(above, rows);
	}
	return above + 1;
}

/* Appends @text to @lines, broken between words. */
static void wrap(struct profile *profile, struct psample_array *lines,
		 const char *text)
{
	while (*text) {
		size_t size = strnlen(text, LINE_LETTERS);
		const char *blank = text[size] ? memrchr(text, ' ', size) :
						 NULL;

		if (blank)
			size = (size_t)(blank + 1 - text);
		*(const char **)profile_append(profile, lines, sizeof(text)) =
			profile_string(profile, text, size);
		text += size;
	}
}

/* Returns how many of the lines are warnings. */
static uint32_t make_heading(const struct graph *graph,
			     struct psample_array *lines)
{
	const struct flame *flame = graph->flame;
	struct profile *profile = graph->profile;
	uint32_t nr_warnings;

	for (uint32_t i = 0; i < flame->warned->nr_warnings; i++)
		wrap(profile, lines,
		     profile_format(profile, "warning: %s",
				    flame->warned->warnings[i]));
	nr_warnings = lines->count;
	for (unsigned i = 0; i < flame->nr_summary_lines; i++)
		wrap(profile, lines, flame->summary[i]);
	if (graph->trimmed)
		wrap(profile, lines,
		     profile_format(profile, "frames under %s are not drawn",
				    weight_text(profile, profile->event,
						graph->least)));
	return nr_warnings;
}

static void draw_legend(const struct graph *graph, unsigned y)
{
	struct output *out = graph->out;
	unsigned x = MARGIN, used = graph->paints;

	if (graph->flame->changes)
		used = 1 << PAINT_GREW | 1 << PAINT_SHRANK;
	for (enum paint paint = 0; paint < PAINT_LABEL; paint++) {
		if (!(used >> paint & 1))
			continue;
		print(out, "<rect x=\"%u\" y=\"%u\" width=\"12\" height=\"12\"",
		      x, y + 4);
		print_fill(out, paints[paint].colour);
		print(out, "<text x=\"%u\" y=\"%u\">%s</text>\n", x + 17,
		      y + 14, paints[paint].legend);
		x += 90;
	}
}

static void draw_controls(struct output *out, unsigned y)
{
	print(out,
	      "<text id=\"details\" x=\"%u\" y=\"%u\"/>\n"
	      "<g id=\"controls\"><text id=\"reset\" x=\"780\" y=\"%u\"/><text id=\"found\" x=\"900\" y=\"%u\"/>\n"
	      "<foreignObject id=\"search\" x=\"1020\" y=\"%u\" width=\"178\" height=\"26\"/></g>\n",
	      MARGIN, y + 35, y + 14, y + 14, y - 2);
}

void draw_flame(struct flame *flame)
{
	struct profile *profile = flame->view->profile;
	struct output *out = flame->view->out;
	struct graph graph = { .flame = flame,
			       .profile = profile,
			       .out = out,
			       .tree = &flame->tree,
			       .all = selected_weight(profile) };
	struct psample_array lines = { 0 };
	unsigned nr_rows, nr_warnings, top, bottom;

	graph.least = PSAMPLE_MAX(flame->view->least, graph.all / FINEST + 1);
	nr_rows = count_rows(&graph, &graph.tree->root);
	nr_warnings = make_heading(&graph, &lines);
	top = MARGIN + lines.count * ROW + 4;
	bottom = top + 44 + nr_rows * ROW;
	graph.step = nr_rows > MAX_UPRIGHT_ROWS ? ROW : -(unsigned)ROW;
	print(out,
	      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" viewBox=\"0 0 %u %u\">\n"
	      "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
	      WIDTH, bottom + MARGIN, WIDTH, bottom + MARGIN, flame_style);
	for (uint32_t i = 0; i < lines.count; i++) {
		print(out, "<text%s x=\"%u\" y=\"%u\">",
		      i < nr_warnings ? " class=\"warning\"" : "", MARGIN,
		      MARGIN + i * ROW + 12);
		print_escaped(out, ((const char **)lines.items)[i], AS_XML);
		print(out, "</text>\n");
	}
	print(out, "<g id=\"frames\">\n");
	draw_node(&graph, 0, 0, graph.step == ROW ? top + 44 : bottom - ROW);
	print(out, "</g>\n");
	draw_legend(&graph, top);
	draw_controls(out, top);
	if (nr_rows)
		print(out, "<script><![CDATA[\n%s]]></script>\n", flame_script);
	print(out, "</svg>\n");
	psample_array_free(&profile->memory, &lines);
}

void show_svg(const struct view *view)
{
	const char *summary[MAX_SUMMARY_LINES];
	struct flame flame = { .view = view,
			       .warned = view->profile,
			       .summary = summary,
			       .nr_summary_lines =
				       summarize(view->profile, summary) };
	unsigned keys = tree_keys(view);

	if (view->profile->spans.array.count && !view->keys &&
	    !view->merge_threads)
		keys |= 1 << BY_SPAN;
	tree_top_down(&flame.tree, view->profile, keys, NULL);
	draw_flame(&flame);
	tree_free(&flame.tree);
}
