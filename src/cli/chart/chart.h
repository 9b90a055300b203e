/*
 * Lanes of bars and curves over time, which --format trace and --format
 * timeline both write. An extension fills them in its .draw(). Times are
 * microseconds of the board's CLOCK_MONOTONIC; strings are raw text that must
 * outlive the chart, and equal ones are best the same pointer.
 */
#ifndef CHART_CHART_H
#define CHART_CHART_H

#include "cli/views/views.h"

enum paint {
	PAINT_RUNNING,
	PAINT_PREEMPTED,
	PAINT_BLOCKED,
	PAINT_SPAN,
	PAINT_STALL,
	PAINT_PROCESS,
	PAINT_CRITICAL, /* a process that the whole waited for */
	PAINT_CALL,
	NR_PAINTS
};

/* Those of a row do not overlap, and each lies within one of the row above. */
struct bar {
	uint64_t start, end;
	const char *label;
	const char *detail; /* lines to show on hover, or NULL */
	uint32_t row;
	enum paint paint;
};

struct point {
	uint64_t time, value;
};

/* It has bars or points, in any order. With neither it is left out. */
struct lane {
	uint32_t pid;	     /* a viewer groups lanes by it */
	uint32_t tid;	     /* of a thread's own lane; otherwise 0 */
	const char *process; /* the group's name */
	const char *name;
	const char *kind; /* such as "spans": it adds to the lane before it */
	const char *unit; /* of its points */
	/* The chart keeps the rest. */
	struct psample_array bars, points;
	uint32_t nr_rows;
};

struct arrow {
	uint64_t start, end;
	uint32_t from, to; /* lanes */
};

struct chart {
	struct profile *profile;
	bool detailed;	   /* it has room for stacks and arrows */
	uint64_t from, to; /* what lies outside --time is cut as it is added */
	uint64_t start, end; /* of all that it holds, once it is made */
	unsigned paints;     /* a bit for each that its bars have */
	struct psample_array lanes, arrows;
};

static inline struct lane *lane_at(const struct chart *chart, uint32_t id)
{
	return (struct lane *)chart->lanes.items + (id - 1);
}

static inline bool is_empty(const struct lane *lane)
{
	return !lane->bars.count && !lane->points.count;
}

/* Lanes are shown in the order of their IDs, which start at 1. */
uint32_t add_lane(struct chart *chart, struct lane lane);

/* Returns an ID for end_bar(), which moves its end. */
uint32_t add_bar(struct chart *chart, uint32_t lane, struct bar bar);
void end_bar(struct chart *chart, uint32_t lane, uint32_t bar, uint64_t end);
void add_point(struct chart *chart, uint32_t lane, struct point point);
void add_arrow(struct chart *chart, struct arrow arrow);

/* Exits with a message if the capture has nothing to draw. */
void check_chart(struct profile *profile);

/* Has each extension draw, and then puts bars and points in order of time. */
void make_chart(struct chart *chart, struct profile *profile, bool detailed);
void free_chart(struct chart *chart);

void show_trace(const struct view *view);
void show_timeline(const struct view *view);

extern const char timeline_style[], timeline_drawing[], timeline_controls[];

#endif
