/* The formats that psample report writes. */
#include <unistd.h>

#include "cli/chart/chart.h"
#include "cli/read/match.h"
#include "report.h"

static const struct format formats[] = {
	{ "text", ".txt,.text",
	  HAS_PROCESSES | FOR_PEOPLE | HAS_INLINES | SHOWS_WARNINGS,
	  show_text },
	{ "tree", ".tree", FOR_PEOPLE | HAS_INLINES | SHOWS_WARNINGS,
	  show_tree },
	{ "json", ".json", HAS_PROCESSES | SHOWS_WARNINGS, show_json },
	{ "folded", ".folded,.collapsed", 0, show_folded },
	{ "svg", ".svg", FOR_PEOPLE | HAS_INLINES, HOST(show_svg) },
	{ "pprof", ".pprof,.pb.gz,.pb,.pprof.gz,.prof", HAS_INLINES | IS_BINARY,
	  HOST(show_pprof) },
	{ "perf", ".perf,.data", IS_BINARY | HAS_TIMES, HOST(show_perf) },
	{ "trace", ".trace", HAS_PROCESSES | FOR_PEOPLE | IS_CHART,
	  HOST(show_trace) },
	{ "timeline", ".timeline.svg", HAS_PROCESSES | FOR_PEOPLE | IS_CHART,
	  HOST(show_timeline) },
};

const struct format *format_named(const char *name)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(formats); i++)
		if (!strcmp(formats[i].name, name))
			return &formats[i];
	return NULL;
}

static const struct format *format_of(const char *path)
{
	for (; path && (path = strchr(path, '.')); path++)
		for (size_t i = 0; i < PSAMPLE_COUNT(formats); i++)
			if (lists_name(formats[i].endings, path))
				return &formats[i];
	return formats;
}

void settle_format(struct report *report)
{
	const struct format *format =
		report->format ? report->format : format_of(report->output);

	if (report->focus || report->view.bottom_up) {
		if ((format->show != show_text && format->show != show_tree) ||
		    (ON_HOST && report->lines))
			die(STATUS_USAGE,
			    "--bottom-up, --callers and --callees print a tree; leave out the other format");
		format = format_named("tree");
	}
	if (!format->show)
		refer_to_host("cannot write", format->name);
	if (ON_HOST && report->lines && format->show != show_text)
		die(STATUS_USAGE,
		    "--lines prints text; leave out the other format");
	if (ON_HOST && report->processes &&
	    (report->lines || !(format->traits & HAS_PROCESSES)))
		die(STATUS_USAGE,
		    "--processes prints text, json, trace or timeline; leave out the other format");
	if (ON_HOST && report->stalls && !(format->traits & IS_CHART) &&
	    (report->lines ||
	     (format->show != show_text && format->show != show_json)))
		die(STATUS_USAGE,
		    "--stalls goes with text, json, trace or timeline; leave out the other format");
	if (ON_HOST && format->traits & IS_BINARY && isatty(STDOUT_FILENO) &&
	    (!report->output || !strcmp(report->output, "-")))
		die(STATUS_USAGE,
		    "%s is binary and this is a terminal; name a file with -o",
		    format->name);
	report->format = format;
	report->filter.for_people = format->traits & FOR_PEOPLE;
	if (ON_HOST && format->traits & HAS_INLINES)
		report->names.inlines = true;
	if (ON_HOST && format->traits & HAS_TIMES)
		report->profile.keep_times = true;
}
