/* The command line of psample report. */
#include "report.h"

enum {
	FLAG_FORMAT = FLAG_LONG,
	FLAG_PID,
	FLAG_TID,
	FLAG_STATE,
	FLAG_TIME,
	FLAG_EVENT,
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
	FLAG_FULL_NAMES,
	FLAG_MERGE_THREADS,
	FLAG_INLINE,
	FLAG_LINES,
	FLAG_PROCESSES,
	FLAG_SOURCE_DIR,
	FLAG_ADDR2LINE,
	FLAG_STALLS,
	FLAG_DEADLINE,
	FLAG_CAPTURE,
	FLAG_SAVE
};

#ifdef BUILD_HOST
#define SORT_KEYS "comm,pid,tid,cpu,state,span,dso,symbol"
#else
#define SORT_KEYS "comm,pid,tid,cpu,state,dso,symbol"
#endif

const struct flag report_flags[] = {
	{ 'i', "input", "FILE", "a capture or log; default psample.data" },
	{ 'o', "output", "FILE", "write here, in the extension's format" },
	{ FLAG_FORMAT, "format", "NAME", FORMAT_LIST },
	{ 's', "sort", "KEYS", "by " SORT_KEYS },
	{ FLAG_MERGE_THREADS, "merge-threads", NULL,
	  HOST("do not split stacks by command") },
	{ FLAG_CHILDREN, "children", NULL, "order by total" },
	{ FLAG_NO_CHILDREN, "no-children", NULL, "order by self" },
	{ FLAG_BOTTOM_UP, "bottom-up", NULL,
	  "a tree from the sampled functions" },
	{ FLAG_CALLERS, "callers", "FUNCTION", "a tree of what calls it" },
	{ FLAG_CALLEES, "callees", "FUNCTION", "a tree of what it calls" },
	{ FLAG_ROWS, "rows", "N", "show N rows; 0 for all" },
	{ FLAG_PERCENT_LIMIT, "percent-limit", "N", "hide totals under N%" },
	{ FLAG_EVENT, "event", "NAME", "only this event; default the first" },
	{ 'c', "comms", "NAMES", "only these commands" },
	{ FLAG_PID, "pid", "PIDS", "only these processes" },
	{ FLAG_TID, "tid", "TIDS", "only these threads" },
	{ 'C', "cpu", "CPUS", "only these CPUs, such as 0,2-3" },
	{ 'd', "dsos", "NAMES", "only samples in these modules" },
	{ 'S', "symbols", "NAMES", "only samples in these functions" },
	{ FLAG_STATE, "state", "STATES", "only running, blocked or preempted" },
	{ FLAG_TIME, "time", "FROM,TO",
	  "only these seconds; @FROM,TO is monotonic" },
	{ FLAG_SYMBOL_DIR, "symbol-dir", "DIR",
	  HOST("find unstripped files under DIR") },
	{ FLAG_NO_DEMANGLE, "no-demangle", NULL,
	  HOST("keep C++ and Rust names as they are") },
	{ FLAG_FULL_NAMES, "full-names", NULL,
	  HOST("keep their templates and parameters") },
	{ FLAG_INLINE, "inline", NULL,
	  HOST("add inlined functions to folded and json") },
	{ FLAG_PROCESSES, "processes", NULL,
	  HOST("show the process tree and memory growth") },
	{ FLAG_LINES, "lines", NULL, HOST("show the hottest source lines") },
	{ FLAG_SOURCE_DIR, "source-dir", "DIR",
	  HOST("find moved sources in DIR") },
	{ FLAG_ADDR2LINE, "addr2line", "PATH",
	  HOST("the tool for lines and inlined functions") },
	{ FLAG_STALLS, "stalls", NULL,
	  HOST("show unusually long cycles, and why") },
	{ FLAG_DEADLINE, "deadline", "MS",
	  HOST("the same, for cycles longer than MS") },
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

struct word {
	const char *text;
	unsigned bits;
};

static const struct word sort_keys[] = {
	{ "comm", 1 << BY_COMM },	{ "command", 1 << BY_COMM },
	{ "pid", 1 << BY_PID },		{ "tgid", 1 << BY_PID },
	{ "process", 1 << BY_PID },	{ "tid", 1 << BY_TID },
	{ "thread", 1 << BY_TID },	{ "cpu", 1 << BY_CPU },
	{ "state", 1 << BY_STATE },	{ "dso", 1 << BY_MODULE },
	{ "module", 1 << BY_MODULE },	{ "sym", 1 << BY_FUNCTION },
	{ "symbol", 1 << BY_FUNCTION }, { "function", 1 << BY_FUNCTION },
	{ HOST("span"), 1 << BY_SPAN }, { 0 },
};

static const struct word states[] = {
	{ "user", 1 << PSAMPLE_STATE_USER },
	{ "kernel", 1 << PSAMPLE_STATE_KERNEL },
	{ "idle", 1 << PSAMPLE_STATE_IDLE },
	{ "running", 1 << PSAMPLE_STATE_USER | 1 << PSAMPLE_STATE_KERNEL |
			     1 << PSAMPLE_STATE_IDLE },
	{ "blocked", 1 << PSAMPLE_STATE_BLOCKED },
	{ "preempted", 1 << PSAMPLE_STATE_PREEMPTED },
	{ "waiting",
	  1 << PSAMPLE_STATE_BLOCKED | 1 << PSAMPLE_STATE_PREEMPTED },
	{ 0 },
};

static unsigned parse_words(const struct parser *parser,
			    const struct word *words, const char *wanted)
{
	const char *at = parser->value;
	unsigned bits = 0;

	do {
		size_t size = strcspn(at, ",");
		const struct word *word = words;

		while (word->text &&
		       (strncmp(word->text, at, size) || word->text[size]))
			word++;
		if (!word->text)
			bad_value(parser, wanted);
		bits |= word->bits;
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

/* In thousandths of a percent. */
static unsigned parse_percentage(const struct parser *parser)
{
	const char *at = parser->value;
	uint64_t value;

	if (!parse_thousandths(&at, &value) || (*at && strcmp(at, "%")) ||
	    value > 100000)
		bad_value(parser, "a percentage, such as 0.5");
	return (unsigned)value;
}

static void parse_time(const struct parser *parser, struct profile *profile)
{
	bool is_monotonic = *parser->value == '@';
	const char *at = parser->value + is_monotonic;
	uint64_t from = 0, to = 0;
	bool valid = (*at == ',' || parse_thousandths(&at, &from)) &&
		     *at == ',';

	if (valid && *++at)
		valid = parse_thousandths(&at, &to) && !*at && from < to;
	if (!valid || (from | to) >> 40)
		bad_value(
			parser,
			"seconds since the run's start, such as 2,3.5 or 10, or monotonic times, such as @83.5,83.6");
	profile->from = from * 1000;
	profile->to = to ? to * 1000 : UINT64_MAX;
	profile->monotonic_from = profile->from;
	profile->monotonic_to = is_monotonic ? profile->to : 0;
}

static void add_path(struct report *report, const char *path)
{
	profile_push(&report->profile, &report->paths, &path, sizeof(path));
}

void refer_to_host(const char *lack, const char *what)
{
	die(STATUS_USAGE,
	    "this build %s %s; copy the capture to the host build (plain make, or HOST=1)",
	    lack, what);
}

static void take_host_flag(struct report *report, const struct parser *parser,
			   int flag)
{
	if (!ON_HOST)
		refer_to_host("has no", parser->flag);
	else if (flag == FLAG_SYMBOL_DIR)
		names_add_dir(&report->names, parser->value);
	else if (flag == FLAG_NO_DEMANGLE)
		report->names.keep_mangled = true;
	else if (flag == FLAG_FULL_NAMES)
		report->filter.full_names = true;
	else if (flag == FLAG_MERGE_THREADS)
		report->view.merge_threads = true;
	else if (flag == FLAG_INLINE)
		report->names.inlines = true;
	else if (flag == FLAG_SOURCE_DIR)
		names_add_source_dir(&report->names, parser->value);
	else if (flag == FLAG_PROCESSES)
		report->processes = true;
	else if (flag == FLAG_LINES)
		report->lines = true;
	else if (flag == FLAG_ADDR2LINE)
		report->names.addr2line = parser->value;
	else if (flag == FLAG_STALLS)
		report->stalls = true;
	else if (flag == FLAG_DEADLINE)
		report->deadline = flag_microseconds(parser);
	else if (flag == FLAG_CAPTURE)
		report->input.capture = flag_number(parser, 1, INT32_MAX);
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
	else if (flag == FLAG_EVENT)
		filter->event = parser->value;
	else if (flag == FLAG_PID)
		filter->pids = parse_numbers(parser);
	else if (flag == FLAG_TID)
		filter->tids = parse_numbers(parser);
	else if (flag == 'C')
		filter->cpus = parse_numbers(parser);
	else if (flag == FLAG_STATE)
		filter->states = parse_words(
			parser, states,
			"running (user, kernel, idle) or waiting (blocked, preempted)");
}

static void take_flag(struct report *report, const struct parser *parser,
		      int flag)
{
	struct view *view = &report->view;

	switch (flag) {
	case 'i':
		add_path(report, parser->value);
		break;
	case 'o':
		report->output = parser->value;
		break;
	case FLAG_FORMAT:
		report->format = format_named(parser->value);
		if (!report->format)
			bad_value(parser, FORMAT_NAMES);
		break;
	case 's':
		view->keys =
			parse_words(parser, sort_keys, "some of " SORT_KEYS);
		break;
	case FLAG_CHILDREN:
	case FLAG_NO_CHILDREN:
		view->by_total = flag == FLAG_CHILDREN;
		break;
	case FLAG_CALLERS:
	case FLAG_CALLEES:
		if (report->focus)
			die(STATUS_USAGE,
			    "a report has one tree; give --callers or --callees once");
		report->focus = parser->value;
		view->bottom_up = flag == FLAG_CALLERS;
		break;
	case FLAG_BOTTOM_UP:
		view->bottom_up |= !report->focus;
		break;
	case FLAG_ROWS:
		view->rows = flag_number(parser, 0, UINT32_MAX);
		view->has_rows = true;
		break;
	case FLAG_PERCENT_LIMIT:
		view->limit = parse_percentage(parser);
		report->has_limit = true;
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

void parse_report(struct report *report, char **arguments)
{
	struct parser parser = { .command = &report_command,
				 .rest = arguments };

	for (int flag; (flag = next_flag(&parser)) || *parser.rest;) {
		if (flag)
			take_flag(report, &parser, flag);
		else
			add_path(report, *parser.rest++);
	}
	report->stalls |= report->deadline != 0;
	if (!report->paths.count)
		add_path(report, "psample.data");
}
