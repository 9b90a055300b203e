/* A flame graph in one file. Its script only adds to a finished picture. */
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

static const char style[] =
	"text, input { font: 12px monospace; fill: #1b1b1b }\n"
	"#frames g, #reset { cursor: pointer }\n"
	"#frames rect { stroke: #fff; stroke-width: .5 }\n"
	"#frames text { pointer-events: none }\n"
	"#frames g:hover rect { stroke: #000 }\n"
	".found rect { fill: #e879f9 }\n"
	".outer { opacity: .55 }\n"
	".warning { fill: #b3261e }\n"
	"#reset { fill: #0b57d0; text-decoration: underline }\n";

static const char script[] =
	"const byId = id => document.getElementById(id);\n"
	"const frames = [...byId('frames').children].map(g => {\n"
	"  const [title, rect, text] = g.children, about = title.textContent;\n"
	"  return g.frame = { g, rect, text, about: about + ' ' + g.dataset.in,\n"
	"    name: about.slice(0, about.lastIndexOf(' (')), at: +g.dataset.at,\n"
	"    size: +g.dataset.size, y: +rect.getAttribute('y') };\n"
	"});\n"
	"const all = frames[0];\n"
	"function zoom(to) {\n"
	"  for (const f of frames) {\n"
	"    const from = Math.max(f.at, to.at), scale = 1180 / to.size;\n"
	"    const size = Math.min(f.at + f.size, to.at + to.size) - from;\n"
	"    f.g.style.display = size > 0 ? '' : 'none';\n"
	"    if (size <= 0) continue;\n"
	"    const x = 10 + (from - to.at) * scale;\n"
	"    const room = Math.floor((size * scale - 4) / 7.3);\n"
	"    f.g.classList.toggle('outer', Math.abs(f.y - all.y) < Math.abs(to.y - all.y));\n"
	"    f.rect.setAttribute('x', x);\n"
	"    f.rect.setAttribute('width', size * scale);\n"
	"    f.text.setAttribute('x', x + 3);\n"
	"    f.text.textContent = f.name.length <= room ? f.name :\n"
	"      room < 4 ? '' : f.name.slice(0, room - 2) + '..';\n"
	"  }\n"
	"  byId('reset').textContent = to == all ? '' : 'Reset zoom';\n"
	"}\n"
	"function search(words) {\n"
	"  let pattern = null, end = 0, found = 0;\n"
	"  try { pattern = new RegExp(words, 'i'); } catch (notAPattern) {}\n"
	"  for (const f of frames) {\n"
	"    const hit = words != '' && f != all &&\n"
	"      (f.name.includes(words) || !!pattern && pattern.test(f.name));\n"
	"    f.g.classList.toggle('found', hit);\n"
	"    if (hit && f.at >= end) { found += f.size; end = f.at + f.size; }\n"
	"  }\n"
	"  byId('found').textContent =\n"
	"    words && (100 * found / all.size).toFixed(2) + '% match';\n"
	"}\n"
	"const box = document.createElementNS('http://www.w3.org/1999/xhtml', 'input');\n"
	"box.placeholder = 'Search (Ctrl-F)';\n"
	"box.oninput = () => search(box.value);\n"
	"byId('search').append(box);\n"
	"byId('frames').onclick = e => zoom(e.target.parentNode.frame);\n"
	"byId('frames').onmouseover = e =>\n"
	"  byId('details').textContent = e.target.parentNode.frame.about;\n"
	"byId('frames').onmouseout = () => byId('details').textContent = '';\n"
	"byId('reset').onclick = () => zoom(all);\n"
	"onkeydown = e => {\n"
	"  if (e.key == 'Escape') { search(box.value = ''); zoom(all); }\n"
	"  if (e.key == 'f' && (e.ctrlKey || e.metaKey)) { e.preventDefault(); box.focus(); }\n"
	"};\n";

enum paint {
	PAINT_USER,
	PAINT_KERNEL,
	PAINT_BLOCKED,
	PAINT_PREEMPTED,
	PAINT_LABEL
};

static const struct {
	const char *legend;
	unsigned red, green, blue;
} paints[] = {
	{ "user", 255, 185, 110 },    { "kernel", 150, 215, 150 },
	{ "blocked", 150, 195, 255 }, { "preempted", 200, 180, 250 },
	{ NULL, 220, 220, 220 },
};

struct graph {
	struct output *out;
	struct tree tree;
	uint64_t all, least;
	const char *unit;
	unsigned step; /* from a frame to its callees; it wraps to go up */
	bool trimmed;
};

struct box {
	const char *name, *module;
	enum paint paint;
	uint64_t at; /* the counts to its left */
	struct weight weight;
	unsigned y;
};

static struct figure pixels(uint64_t in_hundredths)
{
	return seconds(in_hundredths * 10000);
}

/* A name keeps its shade from one graph to the next. */
static void print_fill(struct output *out, enum paint paint, const char *name)
{
	uint32_t hash = psample_crc32(0, name, strlen(name));
	unsigned shade = hash % 24, tint = paint ? 0 : (hash >> 8) % 50;

	print(out, " fill=\"#%02x%02x%02x\"/>",
	      paints[paint].red - (paint ? shade : shade / 3),
	      paints[paint].green - shade + tint, paints[paint].blue - shade);
}

static void draw_box(const struct graph *graph, const struct box *box)
{
	struct output *out = graph->out;
	uint64_t size = sum(&box->weight);
	uint64_t x = MARGIN * 100 + box->at * SPAN * 100 / graph->all;
	uint64_t width = size * SPAN * 100 / graph->all;
	unsigned room = width > 400 ? (unsigned)(width - 400) / 730 : 0;

	print(out, "<g data-at=\"%llu\" data-size=\"%llu\" data-in=\"",
	      ULL(box->at), ULL(size));
	print_escaped(out, box->module ? box->module : "", AS_XML);
	print(out, "\"><title>");
	print_escaped(out, box->name, AS_XML);
	print(out, " (%llu %s, %s", ULL(size), graph->unit,
	      share(size, graph->all).text);
	for (int i = BLOCKED; i < NR_ACTIVITIES; i++)
		if (box->weight.of[i])
			print(out, ", %s %s",
			      share(box->weight.of[i], graph->all).text,
			      state_names[PSAMPLE_STATE_IDLE + i]);
	print(out,
	      ")</title><rect x=\"%s\" y=\"%u\" width=\"%s\" height=\"%u\" rx=\"2\"",
	      pixels(x).text, box->y, pixels(width).text, ROW - 1);
	print_fill(out, box->paint, box->name);
	print(out, "<text x=\"%s\" y=\"%u\">", pixels(x + 300).text,
	      box->y + 12);
	if (room >= 4 || text_width(box->name) <= room)
		print_cut(out, box->name, room, AS_XML);
	print(out, "</text></g>\n");
}

/* Each stack that waited is capped with the reason. */
static void draw_waiting(const struct graph *graph, const struct node *node,
			 uint64_t at, unsigned y)
{
	static const char *const names[] = { NULL, "[blocked]", "[preempted]" };

	for (unsigned i = BLOCKED; i < NR_ACTIVITIES; i++) {
		struct box box = { .name = names[i],
				   .paint = PAINT_KERNEL + i,
				   .at = at,
				   .y = y };

		box.weight.of[i] = node->self.of[i];
		if (node->self.of[i] >= graph->least)
			draw_box(graph, &box);
		at += node->self.of[i];
	}
}

static void draw_node(struct graph *graph, struct node *node, uint64_t at,
		      unsigned y)
{
	struct tree *tree = &graph->tree;
	struct box box = { node_name(tree, node), NULL, PAINT_LABEL, at,
			   node->total,		  y };

	if (sum(&node->total) < graph->least)
		return;
	if (node->function) {
		const struct function *function =
			function_at(tree->profile, node->function);

		if (function->name != function->path) {
			box.module = function->path;
			box.paint = PAINT_USER;
		}
		if (function->kernel)
			box.paint = PAINT_KERNEL;
	}
	draw_box(graph, &box);
	for (uint32_t id = sorted_children(tree, node, true); id;
	     id = node_at(tree, id)->sibling) {
		draw_node(graph, node_at(tree, id), at, y + graph->step);
		at += sum(&node_at(tree, id)->total);
	}
	draw_waiting(graph, node, at, y + graph->step);
}

static unsigned count_rows(struct graph *graph, const struct node *node)
{
	unsigned above = sum(&node->self) > node->self.of[RUNNING];

	if (sum(&node->total) < graph->least) {
		graph->trimmed = graph->all;
		return 0;
	}
	for (uint32_t id = node->child; id;
	     id = node_at(&graph->tree, id)->sibling) {
		unsigned rows = count_rows(graph, node_at(&graph->tree, id));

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
	struct profile *profile = graph->tree.profile;
	const char *summary[MAX_SUMMARY_LINES];
	unsigned count = summarize(profile, summary);
	uint32_t nr_warnings;

	for (uint32_t i = 0; i < profile->nr_warnings; i++)
		wrap(profile, lines,
		     profile_format(profile, "warning: %s",
				    profile->warnings[i]));
	nr_warnings = lines->count;
	for (unsigned i = 0; i < count; i++)
		wrap(profile, lines, summary[i]);
	if (graph->trimmed)
		wrap(profile, lines,
		     profile_format(
			     profile,
			     "frames with fewer than %llu %s are not drawn",
			     ULL(graph->least), graph->unit));
	return nr_warnings;
}

static void draw_controls(struct output *out, bool waiting, unsigned y)
{
	for (unsigned i = 0; i < (waiting ? PAINT_LABEL : PAINT_BLOCKED); i++) {
		print(out, "<rect x=\"%u\" y=\"%u\" width=\"12\" height=\"12\"",
		      MARGIN + 90 * i, y + 4);
		print_fill(out, i, "");
		print(out, "<text x=\"%u\" y=\"%u\">%s</text>\n",
		      MARGIN + 90 * i + 17, y + 14, paints[i].legend);
	}
	print(out,
	      "<text id=\"reset\" x=\"780\" y=\"%u\"/><text id=\"found\" x=\"900\" y=\"%u\"/>\n"
	      "<foreignObject id=\"search\" x=\"1020\" y=\"%u\" width=\"178\" height=\"26\"/>\n",
	      y + 14, y + 14, y - 2);
}

void show_svg(const struct view *view)
{
	struct profile *profile = view->profile;
	bool waiting = waiting_in(profile->selected);
	struct graph graph = { .out = view->out,
			       .all = all_in(profile->selected),
			       .unit = waiting ? "periods" : "samples" };
	struct psample_array lines = { 0 };
	struct output *out = view->out;
	unsigned nr_rows, nr_warnings, top, bottom;

	graph.least = PSAMPLE_MAX(view->least, graph.all / FINEST + 1);
	tree_top_down(&graph.tree, profile, tree_keys(view), NULL);
	nr_rows = count_rows(&graph, &graph.tree.root);
	nr_warnings = make_heading(&graph, &lines);
	top = MARGIN + lines.count * ROW + 4;
	bottom = top + 44 + nr_rows * ROW;
	graph.step = nr_rows > MAX_UPRIGHT_ROWS ? ROW : -(unsigned)ROW;
	print(out,
	      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" viewBox=\"0 0 %u %u\">\n"
	      "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
	      WIDTH, bottom + MARGIN, WIDTH, bottom + MARGIN, style);
	for (uint32_t i = 0; i < lines.count; i++) {
		print(out, "<text%s x=\"%u\" y=\"%u\">",
		      i < nr_warnings ? " class=\"warning\"" : "", MARGIN,
		      MARGIN + i * ROW + 12);
		print_escaped(out, ((const char **)lines.items)[i], AS_XML);
		print(out, "</text>\n");
	}
	draw_controls(out, waiting, top);
	print(out, "<g id=\"frames\">\n");
	draw_node(&graph, &graph.tree.root, 0,
		  graph.step == ROW ? top + 44 : bottom - ROW);
	print(out, "</g>\n<text id=\"details\" x=\"%u\" y=\"%u\"/>\n", MARGIN,
	      top + 35);
	if (nr_rows)
		print(out, "<script><![CDATA[\n%s]]></script>\n", script);
	print(out, "</svg>\n");
	psample_array_free(&profile->memory, &lines);
	tree_free(&graph.tree);
}
