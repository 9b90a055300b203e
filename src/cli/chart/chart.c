#include "chart.h"

#include "cli/cli.h"
#include "cli/processes/processes.h"
#include "cli/read/extension.h"
#include "cli/read/window.h"

static bool shows(const struct chart *chart, uint64_t time)
{
	return time >= chart->from && time <= chart->to;
}

uint32_t add_lane(struct chart *chart, struct lane lane)
{
	*(struct lane *)profile_append(chart->profile, &chart->lanes,
				       sizeof(lane)) = lane;
	return chart->lanes.count;
}

uint32_t add_bar(struct chart *chart, uint32_t id, struct bar bar)
{
	struct lane *lane = lane_at(chart, id);

	bar.start = PSAMPLE_MAX(bar.start, chart->from);
	bar.end = PSAMPLE_MIN(bar.end, chart->to);
	if (bar.start > bar.end)
		return 0;
	*(struct bar *)profile_append(chart->profile, &lane->bars,
				      sizeof(bar)) = bar;
	chart->paints |= 1u << bar.paint;
	lane->nr_rows = PSAMPLE_MAX(lane->nr_rows, bar.row + 1);
	return lane->bars.count;
}

void end_bar(struct chart *chart, uint32_t lane, uint32_t bar, uint64_t end)
{
	struct bar *bars = lane_at(chart, lane)->bars.items;

	if (bar)
		bars[bar - 1].end = PSAMPLE_MIN(end, chart->to);
}

void add_point(struct chart *chart, uint32_t lane, struct point point)
{
	if (shows(chart, point.time))
		*(struct point *)profile_append(chart->profile,
						&lane_at(chart, lane)->points,
						sizeof(point)) = point;
}

void add_arrow(struct chart *chart, struct arrow arrow)
{
	if (shows(chart, arrow.start) && shows(chart, arrow.end))
		*(struct arrow *)profile_append(chart->profile, &chart->arrows,
						sizeof(arrow)) = arrow;
}

static int compare_bars(const void *left, const void *right)
{
	const struct bar *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return a->row != b->row ? COMPARE(a->row, b->row) :
				  COMPARE(a->end, b->end);
}

static int compare_points(const void *left, const void *right)
{
	const struct point *a = left, *b = right;

	return COMPARE(a->time, b->time);
}

static void include(struct chart *chart, uint64_t start, uint64_t end)
{
	chart->start = PSAMPLE_MIN(chart->start, start);
	chart->end = PSAMPLE_MAX(chart->end, end);
}

static void settle_lane(struct chart *chart, struct lane *lane)
{
	if (lane->bars.count)
		qsort(lane->bars.items, lane->bars.count, sizeof(struct bar),
		      compare_bars);
	psample_sort(lane->points.items, lane->points.count,
		     sizeof(struct point), compare_points);
	FOR_EACH_IN(const struct bar, bar, &lane->bars)
		include(chart, bar->start, bar->end);
	FOR_EACH_IN(const struct point, point, &lane->points)
		include(chart, point->time, point->time);
}

void check_chart(struct profile *profile)
{
	if (!(profile->recording.flags & PSAMPLE_FLAG_TIMELINE) &&
	    !settle_processes(profile)->all.array.count)
		die(STATUS_FAILURE,
		    "this capture does not say when things happened; make one that does with 'psample record --off-cpu --timeline', or with --processes");
}

void make_chart(struct chart *chart, struct profile *profile, bool detailed)
{
	*chart = (struct chart){ .profile = profile,
				 .detailed = detailed,
				 .from = monotonic(profile, profile->from),
				 .to = monotonic(profile, profile->to),
				 .start = UINT64_MAX };
	FOR_EACH_EXTENSION(extension, profile)
		if (extension->draw)
			extension->draw(extension, chart);
	FOR_EACH_IN(struct lane, lane, &chart->lanes)
		settle_lane(chart, lane);
	if (chart->start == UINT64_MAX)
		chart->start = chart->end = chart->from;
}

void free_chart(struct chart *chart)
{
	struct psample_memory *memory = &chart->profile->memory;

	FOR_EACH_IN(struct lane, lane, &chart->lanes) {
		psample_array_free(memory, &lane->bars);
		psample_array_free(memory, &lane->points);
	}
	psample_array_free(memory, &chart->lanes);
	psample_array_free(memory, &chart->arrows);
}
