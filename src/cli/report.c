/* psample report: reads captures, and writes one view of them. */
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "names/names.h"
#include "read/input.h"
#include "read/select.h"
#include "read/unnamed.h"
#include "views/views.h"

enum {
	FLAG_FORMAT = FLAG_LONG,
	FLAG_PID,
	FLAG_TID,
	FLAG_STATE,
	FLAG_TIME,
	FLAG_BOTTOM_UP,
	FLAG_CALLERS,
	FLAG_CALLEES,
	FLAG_CHILDREN,
	FLAG_NO_CHILDREN,
	FLAG_ROWS,
	FLAG_PERCENT_LIMIT,
	FLAG_IGNORED,
	/* The rest need the host build. */
	FLAG_SYMBOL_DIR,
	FLAG_NO_DEMANGLE,
	FLAG_LINES,
	FLAG_ADDR2LINE,
	FLAG_CAPTURE,
	FLAG_SAVE
};

#ifdef BUILD_HOST
#define HOST(thing) (thing)
#define FORMAT_NAMES "text, tree, json, folded, svg, pprof or perf"
#else
#define HOST(thing) NULL
#define FORMAT_NAMES "text, tree, json or folded"
#endif

static const struct flag flags[] = {
	{ 'i', "input", "FILE", "a capture or log; default psample.data" },
	{ 'o', "output", "FILE", "write here, in the extension's format" },
	{ FLAG_FORMAT, "format", "NAME", FORMAT_NAMES },
	{ 's', "sort", "KEYS", "group by comm,pid,tid,cpu,state,dso,symbol" },
	{ FLAG_CHILDREN, "children", NULL, "order by total" },
	{ FLAG_NO_CHILDREN, "no-children", NULL, "order by self" },
	{ FLAG_BOTTOM_UP, "bottom-up", NULL,
	  "a tree from the sampled functions" },
	{ FLAG_CALLERS, "callers", "FUNCTION", "a tree of what calls it" },
	{ FLAG_CALLEES, "callees", "FUNCTION", "a tree of what it calls" },
	{ FLAG_ROWS, "rows", "N", "show N rows; 0 for all" },
	{ FLAG_PERCENT_LIMIT, "percent-limit", "N", "hide totals under N%" },
	{ 'c', "comms", "NAMES", "only these commands" },
	{ FLAG_PID, "pid", "PIDS", "only these processes" },
	{ FLAG_TID, "tid", "TIDS", "only these threads" },
	{ 'C', "cpu", "CPUS", "only these CPUs, such as 0,2-3" },
	{ 'd', "dsos", "NAMES", "only samples in these modules" },
	{ 'S', "symbols", "NAMES", "only samples in these functions" },
	{ FLAG_STATE, "state", "STATES", "only running, blocked or preempted" },
	{ FLAG_TIME, "time", "FROM,TO", "only these seconds of the run" },
	{ FLAG_SYMBOL_DIR, "symbol-dir", "DIR",
	  HOST("find unstripped files under DIR") },
	{ FLAG_NO_DEMANGLE, "no-demangle", NULL,
	  HOST("keep C++ and Rust names as they are") },
	{ FLAG_LINES, "lines", NULL, HOST("show the hottest source lines") },
	{ FLAG_ADDR2LINE, "addr2line", "PATH", HOST("the tool for --lines") },
	{ FLAG_CAPTURE, "capture", "N", HOST("take a log's Nth capture") },
	{ FLAG_SAVE, "save", "FILE", HOST("keep a log's capture as a file") },
	{ 'c', "comm", "NAMES", NULL },
	{ 'd', "module", "NAMES", NULL },
	{ 'S', "function", "NAMES", NULL },
	{ 'f', "force", NULL, NULL },
	{ 'n', "show-nr-samples", NULL, NULL },
	{ FLAG_IGNORED, "stdio", NULL, NULL },
	{ 0 }
};

enum format {
	TEXT,
	TREE,
	JSON,
	FOLDED,
	SVG,
	PPROF,
	PERF,
	NR_FORMATS
};

static const struct {
	const char *name, *endings;
	void (*show)(const struct view *view);
} formats[NR_FORMATS] = {
	{ "text", ".txt\0.text\0", show_text },
	{ "tree", ".tree\0", show_tree },
	{ "json", ".json\0", show_json },
	{ "folded", ".folded\0.collapsed\0", show_folded },
	{ "svg", ".svg\0", HOST(show_svg) },
	{ "pprof", ".pprof\0.pb.gz\0.pb\0.pprof.gz\0.prof\0",
	  HOST(show_pprof) },
	{ "perf", ".perf\0.data\0", HOST(show_perf) },
};

#define UNSET UINT64_MAX

struct report {
	struct profile profile;
	struct psample_array paths;
	struct input input;
	struct filter filter;
	struct names_options names;
	struct view view;
	struct output out;
	enum format format;
	const char *output;
	uint64_t rows, limit; /* the limit is in thousandths of a percent */
	bool lines;
};

static _Noreturn void bad_value(const struct parser *parser, const char *wanted)
{
	die(STATUS_USAGE, "%s cannot be '%s'; give %s", parser->flag,
	    parser->value, wanted);
}

/* Each entry of @words is a set of bits, then a word and a NUL. */
static unsigned parse_words(const struct parser *parser, const char *words,
			    const char *wanted)
{
	const char *at = parser->value;
	unsigned bits = 0;

	do {
		size_t size = strcspn(at, ",");
		const char *word = words;

		while (*word && (strncmp(word + 1, at, size) || word[size + 1]))
			word += strlen(word) + 1;
		if (!*word)
			bad_value(parser, wanted);
		bits |= (uint8_t)*word;
		at += size;
	} while (*at++);
	return bits;
}

static const char *parse_numbers(const struct parser *parser)
{
	if (in_numbers(parser->value, 0) < 0)
		bad_value(parser, "numbers and ranges, such as 0,2-3");
	return parser->value;
}

static void parse_time(const struct parser *parser, struct profile *profile)
{
	const char *at = parser->value;
	uint64_t from = 0, to = 0;
	bool valid = (*at == ',' || parse_thousandths(&at, &from)) &&
		     *at == ',';

	if (valid && *++at)
		valid = parse_thousandths(&at, &to) && !*at && from < to;
	if (!valid || (from | to) >> 40)
		bad_value(
			parser,
			"seconds since the run's start, such as 2,3.5 or 10,");
	profile->from = from * 1000;
	profile->to = to ? to * 1000 : UINT64_MAX;
}

static enum format parse_format(const struct parser *parser)
{
	for (enum format format = 0; format < NR_FORMATS; format++)
		if (!strcmp(formats[format].name, parser->value))
			return format;
	bad_value(parser, FORMAT_NAMES);
}

static enum format format_of(const char *path)
{
	size_t size = path ? strlen(path) : 0;

	for (enum format format = 0; path && format < NR_FORMATS; format++)
		for (const char *ending = formats[format].endings; *ending;
		     ending += strlen(ending) + 1)
			if (size >= strlen(ending) &&
			    !strcmp(path + size - strlen(ending), ending))
				return format;
	return TEXT;
}

static void add_path(struct report *report, const char *path)
{
	*(const char **)profile_append(&report->profile, &report->paths,
				       sizeof(path)) = path;
}

static void take_host_flag(struct report *report, const struct parser *parser,
			   int flag)
{
	if (!ON_HOST)
		die(STATUS_USAGE,
		    "this build has no %s; copy the capture to the host build (plain make, or DESK=1)",
		    parser->flag);
	else if (flag == FLAG_SYMBOL_DIR)
		names_add_dir(&report->names, parser->value);
	else if (flag == FLAG_NO_DEMANGLE)
		report->names.keep_mangled = true;
	else if (flag == FLAG_LINES)
		report->lines = true;
	else if (flag == FLAG_ADDR2LINE)
		report->names.addr2line = parser->value;
	else if (flag == FLAG_CAPTURE)
		report->input.capture =
			(unsigned)flag_number(parser, 1, INT32_MAX);
	else
		report->input.save = parser->value;
}

static void take_filter(struct filter *filter, const struct parser *parser,
			int flag)
{
	if (flag == 'c')
		filter->comms = parser->value;
	else if (flag == 'd')
		filter->modules = parser->value;
	else if (flag == 'S')
		filter->functions = parser->value;
	else if (flag == FLAG_PID)
		filter->pids = parse_numbers(parser);
	else if (flag == FLAG_TID)
		filter->tids = parse_numbers(parser);
	else if (flag == 'C')
		filter->cpus = parse_numbers(parser);
	else if (flag == FLAG_STATE)
		filter->states = parse_words(
			parser,
			"\001user\0\002kernel\0\004idle\0\007running\0"
			"\010blocked\0\020preempted\0\030waiting\0",
			"running (user, kernel, idle) or waiting (blocked, preempted)");
}

static void take_flag(struct report *report, const struct parser *parser,
		      int flag)
{
	struct view *view = &report->view;
	const char *at = parser->value;

	switch (flag) {
	case 'i':
		add_path(report, parser->value);
		break;
	case 'o':
		report->output = parser->value;
		break;
	case FLAG_FORMAT:
		report->format = parse_format(parser);
		break;
	case 's':
		view->keys = parse_words(
			parser,
			"\001comm\0\001command\0\002pid\0\002tgid\0\002process\0"
			"\004tid\0\004thread\0\010cpu\0\020state\0\040dso\0"
			"\040module\0\100sym\0\100symbol\0\100function\0",
			"some of comm,pid,tid,cpu,state,dso,symbol");
		break;
	case FLAG_CHILDREN:
	case FLAG_NO_CHILDREN:
		view->by_total = flag == FLAG_CHILDREN;
		break;
	case FLAG_CALLERS:
	case FLAG_CALLEES:
		if (view->focus)
			die(STATUS_USAGE,
			    "a report has one tree; give --callers or --callees once");
		view->focus = parser->value;
		view->bottom_up = flag == FLAG_CALLERS;
		break;
	case FLAG_BOTTOM_UP:
		view->bottom_up |= !view->focus;
		break;
	case FLAG_ROWS:
		report->rows = flag_number(parser, 0, UINT32_MAX);
		break;
	case FLAG_PERCENT_LIMIT:
		if (!parse_thousandths(&at, &report->limit) ||
		    (*at && strcmp(at, "%")) || report->limit > 100000)
			bad_value(parser, "a percentage, such as 0.5");
		break;
	case FLAG_TIME:
		parse_time(parser, &report->profile);
		break;
	default:
		if (flag >= FLAG_SYMBOL_DIR)
			take_host_flag(report, parser, flag);
		else
			take_filter(&report->filter, parser, flag);
	}
}

static void settle_format(struct report *report)
{
	if (report->format == NR_FORMATS)
		report->format = format_of(report->output);
	if (report->view.focus || report->view.bottom_up) {
		if (report->format > TREE || report->lines)
			die(STATUS_USAGE,
			    "--bottom-up, --callers and --callees print a tree; leave out the other format");
		report->format = TREE;
	}
	if (!formats[report->format].show)
		die(STATUS_USAGE,
		    "this build cannot write %s; copy the capture to the host build (plain make, or DESK=1)",
		    formats[report->format].name);
	if (ON_HOST && report->lines && report->format != TEXT)
		die(STATUS_USAGE,
		    "--lines prints text; leave out the other format");
	if (ON_HOST && report->format >= PPROF && isatty(STDOUT_FILENO) &&
	    (!report->output || !strcmp(report->output, "-")))
		die(STATUS_USAGE,
		    "%s is binary and this is a terminal; name a file with -o",
		    formats[report->format].name);
}

static void keep_apart(const char *input, const char *output)
{
	struct stat from, to;

	if (output && !stat(input, &from) && !stat(output, &to) &&
	    S_ISREG(to.st_mode) && from.st_dev == to.st_dev &&
	    from.st_ino == to.st_ino)
		die(STATUS_USAGE,
		    "%s is being read, and would be replaced; write to another file",
		    output);
}

static void read_inputs(struct report *report)
{
	struct profile *profile = &report->profile;
	const char **paths;

	if (!report->paths.count)
		add_path(report, "psample.data");
	if (ON_HOST && report->input.save && report->paths.count > 1)
		die(STATUS_USAGE, "--save keeps one capture; name one log");
	profile->keep_times = report->format == PERF;
	profile->keep_threads = profile->keep_times || report->filter.pids ||
				report->filter.tids ||
				report->view.keys & (1 << BY_PID | 1 << BY_TID);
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

static void check_focus(const struct view *view)
{
	const char *like = NULL;

	FOR_EACH(const struct function, function, &view->profile->functions) {
		if (lists_function(view->focus, function))
			return;
		if (!like && strstr(function->name, view->focus))
			like = function->name;
	}
	if (like)
		die(STATUS_FAILURE,
		    "no stack has a function '%s'; give a whole name, such as '%s'",
		    view->focus, like);
	die(STATUS_FAILURE,
	    "no stack has a function '%s'; 'psample report --rows 0' lists them",
	    view->focus);
}

/* A terminal gets a screenful, and a tree its larger branches. */
static void settle_view(struct report *report)
{
	uint64_t all = all_in(report->profile.selected);
	struct view *view = &report->view;

	if (report->rows != UNSET)
		view->rows = (unsigned)report->rows;
	else if (report->format == TEXT && report->limit == UNSET)
		view->rows = screenful(view->out);
	if (report->limit == UNSET)
		report->limit = report->format == TREE && !view->focus ? 500 :
									 0;
	view->least = (all * report->limit + 99999) / 100000;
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
		formats[report->format].show(&report->view);
	if (report->format > JSON || out->path)
		for (uint32_t i = 0; i < profile->nr_warnings; i++)
			say("warning: %s", profile->warnings[i]);
	close_output(out);
}

static int run(char **arguments)
{
	struct parser parser = { .command = &report_command,
				 .rest = arguments };
	struct report report = { .format = NR_FORMATS,
				 .rows = UNSET,
				 .limit = UNSET };

	profile_init(&report.profile);
	report.view.profile = &report.profile;
	for (int flag; (flag = next_flag(&parser)) || *parser.rest;) {
		if (flag)
			take_flag(&report, &parser, flag);
		else
			add_path(&report, *parser.rest++);
	}
	settle_format(&report);
	read_inputs(&report);
	if (ON_HOST)
		names_resolve(&report.profile, &report.names);
	else
		list_unnamed(&report.profile, NULL, NULL);
	profile_select(&report.profile, &report.filter);
	if (report.view.focus)
		check_focus(&report.view);
	show(&report);
	profile_free(&report.profile);
	return 0;
}

const struct command report_command = {
	.usage = "[FLAGS] [FILE...]",
	.flags = flags,
	.run = run,
};
