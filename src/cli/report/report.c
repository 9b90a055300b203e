/* psample report: reads captures, and writes one view of them. */
#include "report.h"

#include "cli/processes/processes.h"
#include "cli/read/match.h"
#include "cli/read/unnamed.h"

static void read_inputs(struct report *report)
{
	struct profile *profile = &report->profile;
	const char **paths;

	if (ON_HOST && report->input.save && report->paths.count > 1)
		die(STATUS_USAGE, "--save keeps one capture; name one log");
	if (ON_HOST && report->format->prepare)
		report->format->prepare(report);
	profile->keep_threads |= profile->keep_times || report->filter.pids ||
				 report->filter.tids ||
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
	psample_array_free(&profile->memory, &report->paths);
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

	if (report->rows != UNSET)
		view->rows = (unsigned)report->rows;
	else if (is_table && view->limit == UNSET)
		view->rows = screenful(view->out);
	if (view->limit == UNSET)
		view->limit = report->format->show == show_tree &&
					      !view->focus ?
				      500 :
				      0;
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

static int run(char **arguments)
{
	struct report report = { .rows = UNSET, .view.limit = UNSET };
	bool *focus = NULL;

	profile_init(&report.profile);
	report.view.profile = &report.profile;
	parse_report(&report, arguments);
	settle_format(&report);
	if (ON_HOST && report.processes)
		show_processes(&report.profile, &report.filter);
	read_inputs(&report);
	if (ON_HOST && report.processes)
		demand_processes(&report.profile);
	if (!ON_HOST)
		list_unnamed(&report.profile, NULL, NULL);
	else if (!report.processes || report.format->show != show_text)
		names_resolve(&report.profile, &report.names);
	profile_select(&report.profile, &report.filter);
	if (report.focus)
		report.view.focus = focus = find_focus(&report);
	show(&report);
	psample_free(&report.profile.memory, focus);
	profile_free(&report.profile);
	return 0;
}

const struct command report_command = {
	.usage = "[FLAGS] [FILE...]",
	.flags = report_flags,
	.run = run,
};
