/*
 * A chart as one SVG. The picture is finished without its script, which draws
 * it again for each zoom from the bars that the metadata lists.
 */
#include "chart.h"
#include "cli/views/summary.h"

/* In pixels; the script has the same numbers. */
enum {
	WIDTH = 1200,
	MARGIN = 10,
	LEFT = 190,
	SPAN = WIDTH - MARGIN - LEFT,
	ROW = 16,
	CURVE = 40,
	/* Narrower bars are summed up by column, except for stalls. */
	NARROWEST = 3,
	NAME_LETTERS = 24,
	LINE_LETTERS = 160
};

static const char *const paint_names[NR_PAINTS] = { "running",	"preempted",
						    "blocked",	"span",
						    "stall",	"process",
						    "critical", "call" };

/* What bars have in common, so that the metadata says it once. */
struct look {
	const char *label, *detail;
	uint32_t paint;
};

struct timeline {
	struct chart chart;
	struct output *out;
	uint64_t length;
	struct psample_table looks;
	uint32_t *tops; /* of each lane, by its ID */
};

/* In thousandths of a pixel. */
static uint64_t x_of(const struct timeline *timeline, uint64_t time)
{
	uint64_t shrink = (timeline->length >> 40) + 1;

	return (time - timeline->chart.start) / shrink * SPAN * 1000 /
	       (timeline->length / shrink);
}

static struct figure pixels(uint64_t thousandths)
{
	return seconds(thousandths * 1000);
}

static void print_look(struct timeline *timeline, const struct look *look)
{
	print_escaped(timeline->out, look->label, AS_XML);
	for (const char *at = look->detail; at && *at;) {
		size_t size = strcspn(at, "\n");

		print(timeline->out, "\n");
		print_escaped(timeline->out,
			      profile_string(timeline->chart.profile, at, size),
			      AS_XML);
		at += size + (at[size] != '\0');
	}
}

static struct look look_of(const struct bar *bar)
{
	return (struct look){ bar->label, bar->detail, bar->paint };
}

static void draw_bar(struct timeline *timeline, const struct bar *bar,
		     uint64_t x, uint64_t width, unsigned y)
{
	struct output *out = timeline->out;
	struct look look = look_of(bar);
	unsigned room = (unsigned)(width / 7300);

	print(out,
	      "<rect class=\"%s\" x=\"%s\" y=\"%u\" width=\"%s\" height=\"%u\"><title>",
	      paint_names[bar->paint], pixels(x).text, y, pixels(width).text,
	      ROW - 1);
	print_look(timeline, &look);
	print(out, "</title></rect>\n");
	if (room <= 4)
		return;
	print(out, "<text x=\"%s\" y=\"%u\">", pixels(x + 3000).text, y + 12);
	print_cut(out, bar->label, room - 1, AS_XML);
	print(out, "</text>\n");
}

/* Each column is shared among the paints as its time is. */
static void draw_columns(struct output *out, uint32_t (*filled)[SPAN + 1],
			 unsigned y)
{
	uint32_t used[SPAN + 1] = { 0 };

	for (enum paint paint = 0; paint < NR_PAINTS; paint++) {
		bool any = false;

		for (unsigned x = 0; x <= SPAN; x++) {
			unsigned height = PSAMPLE_MIN(
				(filled[paint][x] * (ROW - 1) + 999) / 1000,
				ROW - 1 - used[x]);

			if (!height)
				continue;
			if (!any)
				print(out, "<path class=\"%s\" d=\"",
				      paint_names[paint]);
			any = true;
			used[x] += height;
			print(out, "M%u %uh1v%uh-1z", x, y + ROW - 1 - used[x],
			      height);
		}
		if (any)
			print(out, "\"/>\n");
	}
}

static void draw_row(struct timeline *timeline, const struct lane *lane,
		     uint32_t row, unsigned y)
{
	uint32_t filled[NR_PAINTS][SPAN + 1] = { 0 };

	FOR_EACH_IN(const struct bar, bar, &lane->bars) {
		uint64_t from = x_of(timeline, bar->start);
		uint64_t to = x_of(timeline, bar->end);

		if (bar->row != row)
			continue;
		if (to - from >= NARROWEST * 1000 ||
		    bar->paint == PAINT_STALL) {
			draw_bar(timeline, bar, from,
				 PSAMPLE_MAX(to - from, NARROWEST * 1000), y);
			continue;
		}
		for (uint64_t x = from / 1000; x <= to / 1000; x++)
			filled[bar->paint][x] +=
				(uint32_t)(PSAMPLE_MIN(to, x * 1000 + 1000) -
					   PSAMPLE_MAX(from, x * 1000));
	}
	draw_columns(timeline->out, filled, y);
}

static uint64_t peak_of(const struct lane *lane)
{
	uint64_t peak = 0;

	FOR_EACH_IN(const struct point, point, &lane->points)
		peak = PSAMPLE_MAX(peak, point->value);
	return peak;
}

static void draw_curve(struct timeline *timeline, const struct lane *lane,
		       unsigned y)
{
	uint64_t peak = peak_of(lane);

	print(timeline->out, "<polyline points=\"");
	FOR_EACH_IN(const struct point, point, &lane->points)
		print(timeline->out, "%s,%s ",
		      pixels(x_of(timeline, point->time)).text,
		      pixels((y + CURVE - 2) * UINT64_C(1000) -
			     hundredths(point->value, peak) * (CURVE - 4) / 10)
			      .text);
	print(timeline->out, "\"/>\n");
}

static void draw_axis(struct timeline *timeline, unsigned y)
{
	const struct chart *chart = &timeline->chart;
	uint64_t step = 1000;

	while (step * 50 < timeline->length)
		step *= 10;
	if (step * 10 < timeline->length)
		step *= step * 20 < timeline->length ? 5 : 2;
	for (uint64_t time = (chart->start + step - 1) / step * step;
	     time <= chart->end; time += step)
		print(timeline->out,
		      "<line x1=\"%s\" x2=\"%s\" y1=\"%u\" y2=\"100%%\"/><text x=\"%s\" y=\"%u\">%s s</text>\n",
		      pixels(x_of(timeline, time)).text,
		      pixels(x_of(timeline, time)).text, y,
		      pixels(x_of(timeline, time) + 3000).text, y + 12,
		      seconds(time).text);
}

static void draw_name(struct timeline *timeline, const struct lane *lane,
		      unsigned y)
{
	struct profile *profile = timeline->chart.profile;
	const char *name = lane->name;

	if (lane->kind)
		name = lane->kind;
	else if (lane->tid)
		name = profile_format(profile, "%s (%u)", name, lane->tid);
	print(timeline->out, "<text x=\"%u\" y=\"%u\">",
	      lane->kind ? 3 * MARGIN : MARGIN, y + 12);
	print_cut(timeline->out, name, NAME_LETTERS, AS_XML);
	print(timeline->out, "</text>\n");
	if (lane->points.count)
		print(timeline->out,
		      "<text x=\"%u\" y=\"%u\">up to %llu %s</text>\n",
		      3 * MARGIN, y + ROW + 12, ULL(peak_of(lane)), lane->unit);
}

static void draw_lanes(struct timeline *timeline, unsigned axis)
{
	const struct chart *chart = &timeline->chart;

	for (uint32_t id = 1; id <= chart->lanes.count; id++)
		if (!is_empty(lane_at(chart, id)))
			draw_name(timeline, lane_at(chart, id),
				  timeline->tops[id]);
	print(timeline->out, "<svg id=\"plot\" x=\"%u\" width=\"%u\">\n", LEFT,
	      SPAN);
	draw_axis(timeline, axis);
	for (uint32_t id = 1; id <= chart->lanes.count; id++) {
		const struct lane *lane = lane_at(chart, id);

		for (uint32_t row = 0; row < lane->nr_rows; row++)
			draw_row(timeline, lane, row,
				 timeline->tops[id] + row * ROW);
		if (lane->points.count)
			draw_curve(timeline, lane, timeline->tops[id]);
	}
	print(timeline->out, "</svg>\n");
}

/* Each bar is its gap from the one before, its length, and its look. */
static void list_row(struct timeline *timeline, const struct lane *lane,
		     uint32_t row, unsigned y)
{
	uint64_t at = timeline->chart.start;

	print(timeline->out, "<desc class=\"row\" data-y=\"%u\">", y);
	FOR_EACH_IN(const struct bar, bar, &lane->bars) {
		struct look look = look_of(bar);

		if (bar->row != row)
			continue;
		print(timeline->out, " %lld %llu %u",
		      (long long)(bar->start - at), ULL(bar->end - bar->start),
		      table_add(&timeline->looks, &look) - 1);
		at = bar->end;
	}
	print(timeline->out, "</desc>\n");
}

static void list_curve(struct timeline *timeline, const struct lane *lane,
		       unsigned y)
{
	print(timeline->out,
	      "<desc class=\"curve\" data-y=\"%u\" data-peak=\"%llu\" data-unit=\"%s\">",
	      y, ULL(peak_of(lane)), lane->unit);
	FOR_EACH_IN(const struct point, point, &lane->points)
		print(timeline->out, " %llu %llu",
		      ULL(point->time - timeline->chart.start),
		      ULL(point->value));
	print(timeline->out, "</desc>\n");
}

static void list_lanes(struct timeline *timeline, unsigned axis)
{
	const struct chart *chart = &timeline->chart;
	struct output *out = timeline->out;

	print(out,
	      "<metadata id=\"data\" data-start=\"%llu\" data-length=\"%llu\" data-axis=\"%u\">\n",
	      ULL(chart->start), ULL(timeline->length), axis);
	for (uint32_t id = 1; id <= chart->lanes.count; id++) {
		const struct lane *lane = lane_at(chart, id);

		for (uint32_t row = 0; row < lane->nr_rows; row++)
			list_row(timeline, lane, row,
				 timeline->tops[id] + row * ROW);
		if (lane->points.count)
			list_curve(timeline, lane, timeline->tops[id]);
	}
	FOR_EACH(const struct look, look, &timeline->looks) {
		print(out, "<desc class=\"look\" data-paint=\"%s\">",
		      paint_names[look->paint]);
		print_look(timeline, look);
		print(out, "</desc>\n");
	}
	print(out, "</metadata>\n");
}

/* Returns the bottom of the last lane. */
static unsigned place_lanes(struct timeline *timeline, unsigned y)
{
	for (uint32_t id = 1; id <= timeline->chart.lanes.count; id++) {
		const struct lane *lane = lane_at(&timeline->chart, id);

		if (is_empty(lane))
			continue;
		timeline->tops[id] = y += lane->kind ? 0 : 4;
		y += lane->points.count ? CURVE : lane->nr_rows * ROW;
	}
	return y;
}

static void draw_heading(struct timeline *timeline, const char *title)
{
	const struct profile *profile = timeline->chart.profile;
	struct output *out = timeline->out;
	unsigned x = MARGIN, y = MARGIN;

	for (uint32_t i = 0; i <= profile->nr_warnings; i++, y += ROW) {
		bool warns = i < profile->nr_warnings;
		const char *text = warns ? profile->warnings[i] : title;

		print(out, "<text%s x=\"%u\" y=\"%u\"><title>",
		      warns ? " class=\"warning\"" : "", MARGIN, y + 12);
		print_escaped(out, text, AS_XML);
		print(out, "</title>");
		print_cut(out, text, LINE_LETTERS, AS_XML);
		print(out, "</text>\n");
	}
	for (enum paint paint = 0; paint < PAINT_CALL; paint++) {
		if (!(timeline->chart.paints >> paint & 1))
			continue;
		print(out,
		      "<rect class=\"%s\" x=\"%u\" y=\"%u\" width=\"12\" height=\"12\"/><text x=\"%u\" y=\"%u\">%s</text>\n",
		      paint_names[paint], x, y + 4, x + 17, y + 14,
		      paint_names[paint]);
		x += 30 + 7 * (unsigned)strlen(paint_names[paint]);
	}
	print(out,
	      "<text id=\"help\" x=\"560\" y=\"%u\"/><text id=\"reset\" x=\"1110\" y=\"%u\"/>\n",
	      y + 14, y + 14);
}

void show_timeline(const struct view *view)
{
	struct profile *profile = view->profile;
	struct timeline timeline = { .out = view->out };
	unsigned axis = MARGIN + (profile->nr_warnings + 3) * ROW, height;
	const char *summary[MAX_SUMMARY_LINES];

	make_chart(&timeline.chart, profile, false);
	timeline.length =
		PSAMPLE_MAX(timeline.chart.end - timeline.chart.start, 1);
	timeline.tops = profile_alloc(profile, timeline.chart.lanes.count + 1,
				      sizeof(*timeline.tops));
	TABLE_INIT(&timeline.looks, profile, struct look, paint);
	/* A stack that is shown on hover needs room below a short chart. */
	height = PSAMPLE_MAX(place_lanes(&timeline, axis + ROW) + MARGIN,
			     axis + 36 * ROW);
	summarize(profile, summary);
	print(view->out,
	      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\">\n"
	      "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
	      WIDTH, height, timeline_style);
	draw_heading(&timeline, summary[0]);
	draw_lanes(&timeline, axis);
	list_lanes(&timeline, axis);
	print(view->out,
	      "<rect id=\"band\" height=\"100%%\"/><g id=\"tip\"/>\n"
	      "<script><![CDATA[\n%s%s]]></script>\n</svg>\n",
	      timeline_drawing, timeline_controls);
	psample_table_free(&timeline.looks);
	psample_free(&profile->memory, timeline.tops);
	free_chart(&timeline.chart);
}
