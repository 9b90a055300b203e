/* psample report: reads captures, and writes one view of them. */
#include "report.h"

#include <sys/stat.h>

#include "cli/processes/processes.h"
#include "cli/read/match.h"
#include "cli/read/unnamed.h"
#include "cli/read/window.h"
#include "cli/stalls/stalls.h"

static void read_inputs(struct report *report)
{
	struct profile *profile = &report->profile;
	const char **paths;

	if (ON_HOST && report->input.save && report->paths.count > 1)
		die(STATUS_USAGE, "--save keeps one capture; name one log");
	if (ON_HOST && (report->stalls || report->format->traits & IS_CHART))
		read_stalls(profile, &report->filter, report->stalls,
			    report->deadline);
	profile->keep_threads |= (ON_HOST && profile->keep_times) ||
				 report->filter.pids || report->filter.tids ||
				 report->view.keys &
					 (1 << BY_PID | 1 << BY_TID);
	report->input.is_named = report->paths.count > 1;
	paths = report->paths.items;
	for (uint32_t i = 0; i < report->paths.count; i++) {
		report->input.path = paths[i];
		keep_apart(paths[i], report->output);
		if (ON_HOST)
			keep_apart(paths[i], report->input.save);
		read_input(profile, &report->input);
	}
}

/* Only a capture's end tells what --time meant, and a pipe is read but once. */
static bool must_read_again(struct report *report)
{
	struct stat status;

	if (!meant_monotonic(&report->profile))
		return false;
	for (uint32_t i = 0; i < report->paths.count; i++) {
		const char *path = ((const char **)report->paths.items)[i];

		if (!strcmp(path, "-") || stat(path, &status) ||
		    !S_ISREG(status.st_mode))
			die(STATUS_USAGE,
			    "--time seems to give monotonic times; for a pipe, write them as @FROM,TO");
	}
	return true;
}

static bool *find_focus(struct report *report)
{
	bool *focus = match_functions(&report->profile, report->focus, false);

	if (!focus[0])
		die(STATUS_FAILURE,
		    "no stack has a function '%s'; 'psample report --rows 0' lists them",
		    report->focus);
	return focus;
}

/* A terminal gets a screenful, and a tree its larger branches. */
static void settle_view(struct report *report)
{
	uint64_t all = selected_weight(&report->profile);
	bool is_table = report->format->show == show_text;
	struct view *view = &report->view;

	if (is_table && !view->has_rows && !report->has_limit)
		view->rows = screenful(view->out);
	if (report->format->show == show_tree && !view->focus &&
	    !report->has_limit)
		view->limit = 500;
	view->least = all / 100000 * view->limit +
		      (all % 100000 * view->limit + 99999) / 100000;
	view->every_event = is_table && report->profile.nr_events > 1 &&
			    !report->filter.event;
}

static void show(struct report *report)
{
	struct profile *profile = &report->profile;
	struct output *out = &report->out;

	open_output(out, report->output);
	report->view.out = out;
	settle_view(report);
	if (ON_HOST && report->lines)
		show_lines(&report->view, &report->names);
	else
		report->format->show(&report->view);
	if (!(report->format->traits & SHOWS_WARNINGS) || out->path)
		for (uint32_t i = 0; i < profile->nr_warnings; i++)
			say("warning: %s", profile->warnings[i]);
	close_output(out);
}

static void read_report(struct report *report, char **arguments,
			bool is_monotonic)
{
	*report = (struct report){ 0 };
	profile_init(&report->profile);
	report->view.profile = &report->profile;
	parse_report(report, arguments);
	if (is_monotonic)
		report->profile.monotonic_to = report->profile.to;
	settle_format(report);
	if (ON_HOST && report->processes)
		show_processes(&report->profile, &report->filter);
	else if (ON_HOST && report->format->traits & IS_CHART)
		keep_processes(&report->profile, &report->filter);
	read_inputs(report);
}

static void free_report(struct report *report)
{
	psample_array_free(&report->profile.memory, &report->paths);
	profile_free(&report->profile);
}

static int run(char **arguments)
{
	static struct report report; /* a large frame makes long code */
	bool *focus = NULL;

	read_report(&report, arguments, false);
	if (ON_HOST && must_read_again(&report)) {
		free_report(&report);
		read_report(&report, arguments, true);
	}
	if (ON_HOST && report.format->traits & IS_CHART)
		check_chart(&report.profile);
	if (ON_HOST && report.processes)
		demand_processes(&report.profile);
	if (!ON_HOST)
		list_unnamed(&report.profile, NULL);
	else if (!report.processes || report.format->show != show_text)
		names_resolve(&report.profile, &report.names);
	profile_select(&report.profile, &report.filter);
	FOR_EACH_EXTENSION(extension, &report.profile)
		if (extension->analyse)
			extension->analyse(extension);
	if (report.focus)
		report.view.focus = focus = find_focus(&report);
	show(&report);
	psample_free(&report.profile.memory, focus);
	free_report(&report);
	return 0;
}

const struct command report_command = {
	.usage = "[FLAGS] [FILE...]",
	.flags = report_flags,
	.run = run,
};
