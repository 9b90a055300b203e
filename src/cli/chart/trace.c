/* A chart as Trace Event JSON, which Perfetto, speedscope and Chrome open. */
#include "chart.h"

enum {
	/* Above any real one: a viewer knows a lane only as a thread. */
	FIRST_SPARE_TID = 1 << 22
};

/* Chrome has a fixed set of colours, known by name. */
static const struct {
	const char *category, *colour;
} paints[NR_PAINTS] = {
	[PAINT_RUNNING] = { "running", "thread_state_running" },
	[PAINT_PREEMPTED] = { "preempted", "thread_state_runnable" },
	[PAINT_BLOCKED] = { "blocked", "grey" },
	[PAINT_SPAN] = { "span", NULL },
	[PAINT_STALL] = { "stall", "terrible" },
	[PAINT_PROCESS] = { "process", NULL },
	[PAINT_CRITICAL] = { "critical", "bad" },
	[PAINT_CALL] = { "stack", NULL },
};

struct trace {
	struct chart chart;
	struct output *out;
	const char *before;
};

static void begin_event(struct trace *trace, char phase, uint32_t id,
			const char *name)
{
	const struct lane *lane = lane_at(&trace->chart, id);

	print(trace->out, "%s{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"name\":\"",
	      trace->before, phase, lane->pid,
	      lane->tid ? lane->tid : FIRST_SPARE_TID + id);
	print_escaped(trace->out, name, AS_JSON);
	trace->before = ",\n";
}

static void end_with_argument(struct output *out, const char *key,
			      const char *text)
{
	json_text(out, ",\"args\":{", key, text);
	print(out, "}}");
}

static void print_name(struct trace *trace, uint32_t id, const char *what,
		       const char *name)
{
	begin_event(trace, 'M', id, what);
	print(trace->out, "\"");
	end_with_argument(trace->out, "name", name);
}

static void print_bar(struct trace *trace, uint32_t id, const struct bar *bar)
{
	struct output *out = trace->out;

	begin_event(trace, 'X', id, bar->label);
	print(out, "\",\"cat\":\"%s\",\"ts\":%llu,\"dur\":%llu",
	      paints[bar->paint].category, ULL(bar->start),
	      ULL(bar->end - bar->start));
	if (paints[bar->paint].colour)
		print(out, ",\"cname\":\"%s\"", paints[bar->paint].colour);
	if (bar->detail && *bar->detail)
		end_with_argument(out, "detail", bar->detail);
	else
		print(out, "}");
}

static void print_lane(struct trace *trace, uint32_t id)
{
	const struct lane *lane = lane_at(&trace->chart, id);
	const char *name = lane->name;

	if (lane->kind)
		name = profile_format(trace->chart.profile, "%s %s", name,
				      lane->kind);
	if (lane->bars.count) {
		print_name(trace, id, "thread_name", name);
		begin_event(trace, 'M', id, "thread_sort_index");
		print(trace->out, "\",\"args\":{\"sort_index\":%u}}", id);
	}
	FOR_EACH_IN(const struct bar, bar, &lane->bars)
		print_bar(trace, id, bar);
	FOR_EACH_IN(const struct point, point, &lane->points) {
		begin_event(trace, 'C', id, name);
		print(trace->out, "\",\"ts\":%llu,\"args\":{\"%s\":%llu}}",
		      ULL(point->time), lane->unit, ULL(point->value));
	}
}

static void print_arrow(struct trace *trace, const struct arrow *arrow,
			uint32_t number)
{
	begin_event(trace, 's', arrow->from, "wake-up");
	print(trace->out, "\",\"cat\":\"wake-up\",\"id\":%u,\"ts\":%llu}",
	      number, ULL(arrow->start));
	begin_event(trace, 'f', arrow->to, "wake-up");
	print(trace->out,
	      "\",\"cat\":\"wake-up\",\"id\":%u,\"ts\":%llu,\"bp\":\"e\"}",
	      number, ULL(arrow->end));
}

void show_trace(const struct view *view)
{
	struct trace trace = { .out = view->out, .before = "\n" };
	const struct lane *last = NULL;
	uint32_t number = 0;

	make_chart(&trace.chart, view->profile, true);
	print(trace.out, "{\"traceEvents\":[");
	for (uint32_t id = 1; id <= trace.chart.lanes.count; id++) {
		const struct lane *lane = lane_at(&trace.chart, id);

		if (is_empty(lane))
			continue;
		if (!last || last->pid != lane->pid)
			print_name(&trace, id, "process_name", lane->process);
		print_lane(&trace, id);
		last = lane;
	}
	FOR_EACH_IN(const struct arrow, arrow, &trace.chart.arrows)
		print_arrow(&trace, arrow, ++number);
	print(trace.out, "\n]}\n");
	free_chart(&trace.chart);
}
