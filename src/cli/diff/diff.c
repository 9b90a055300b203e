/* psample diff: what gained and what lost between two captures. */
#include "cli/cli.h"
#include "cli/names/names.h"
#include "cli/read/input.h"
#include "cli/read/select.h"
#include "lib/base/log.h"
#include "show.h"

enum {
	STATUS_GREW = 3,
	MAX_NAMED_FAILURES = 5,
	/* A gate bears as much unsampled as it allows growth, within these. */
	MIN_UNSAMPLED_PERCENT = 1,
	MAX_UNSAMPLED_PERCENT = 10
};

enum {
	FLAG_FAIL_ABOVE = FLAG_LONG,
	FLAG_PER_SECOND,
	FLAG_CHILDREN,
	FLAG_EVENT,
	FLAG_FORMAT,
	FLAG_ROWS,
	FLAG_MERGE_THREADS,
	FLAG_INLINE,
	FLAG_FULL_NAMES,
	FLAG_SYMBOL_DIR,
	FLAG_ADDR2LINE,
	FLAG_NO_DEMANGLE
};

enum format {
	TEXT,
	JSON,
	SVG,
	NR_FORMATS
};

static const char *const format_names[NR_FORMATS] = { "text", "json", "svg" };

/* The letters of the filters are those of perf diff. */
static const struct flag flags[] = {
	{ FLAG_FAIL_ABOVE, "fail-above", "PERCENT",
	  "exit with 3 if CPU time grew by more" },
	{ FLAG_PER_SECOND, "per-second", NULL,
	  "divide CPU time by each run's length" },
	{ FLAG_CHILDREN, "children", NULL,
	  "compare totals, with each function's callees" },
	{ FLAG_EVENT, "event", "NAME",
	  "compare this event; default the first" },
	{ 'o', "output", "FILE", "write here, in the extension's format" },
	{ FLAG_FORMAT, "format", "NAME", "text, json or svg" },
	{ FLAG_MERGE_THREADS, "merge-threads", NULL,
	  "do not split the svg by command" },
	{ FLAG_ROWS, "rows", "N", "show N rows; 0 for all" },
	{ 'C', "comms", "NAMES", "only these commands" },
	{ 'd', "dsos", "NAMES", "only these modules" },
	{ 'S', "symbols", "NAMES", "only these functions" },
	{ FLAG_SYMBOL_DIR, "symbol-dir", "DIR",
	  "find unstripped files under DIR" },
	{ FLAG_ADDR2LINE, "addr2line", "PATH",
	  "the tool for inlined functions" },
	{ FLAG_NO_DEMANGLE, "no-demangle", NULL,
	  "keep C++ and Rust names as they are" },
	{ FLAG_FULL_NAMES, "full-names", NULL,
	  "keep their templates and parameters" },
	{ FLAG_INLINE, "inline", NULL,
	  "have inlined functions in the json too" },
	{ FLAG_CHILDREN, "total", NULL, NULL },
	{ 'f', "force", NULL, NULL },
	{ 0 }
};

struct diff {
	struct comparison comparison;
	const char *paths[NR_SIDES];
	unsigned nr_paths;
	struct filter filter;
	struct names_options names;
	const char *threshold; /* as it was given, or NULL */
	uint64_t allowed;      /* in thousandths of a percent */
	uint64_t rows;
	const char *output;
	enum format format;
	bool merge_threads;
	const char *doubt; /* the first reason not to judge, or NULL */
};

/* NR_FORMATS if there is none. */
static enum format format_named(const char *name)
{
	enum format format = TEXT;

	while (format < NR_FORMATS && strcmp(format_names[format], name))
		format++;
	return format;
}

static void take_flag(struct diff *diff, const struct parser *parser, int flag)
{
	const char *at = parser->value;

	if (flag == FLAG_FAIL_ABOVE) {
		if (!parse_thousandths(&at, &diff->allowed) ||
		    (*at && strcmp(at, "%")))
			die(STATUS_USAGE,
			    "--fail-above cannot be '%s'; give a percentage, such as 10",
			    parser->value);
		diff->threshold = parser->value;
	} else if (flag == FLAG_FORMAT) {
		diff->format = format_named(at);
		if (diff->format == NR_FORMATS)
			die(STATUS_USAGE,
			    "--format cannot be '%s'; give text, json or svg",
			    at);
	} else if (flag == FLAG_PER_SECOND) {
		diff->comparison.per_second = true;
	} else if (flag == 'o') {
		diff->output = at;
	} else if (flag == FLAG_CHILDREN) {
		diff->comparison.by_total = true;
	} else if (flag == FLAG_EVENT) {
		diff->filter.event = at;
	} else if (flag == FLAG_MERGE_THREADS) {
		diff->merge_threads = true;
	} else if (flag == FLAG_INLINE) {
		diff->names.inlines = true;
	} else if (flag == FLAG_FULL_NAMES) {
		diff->filter.full_names = true;
	} else if (flag == FLAG_ROWS) {
		diff->rows = flag_number(parser, 0, UINT32_MAX);
	} else if (flag == 'C') {
		diff->filter.comms = at;
	} else if (flag == 'd') {
		diff->filter.modules = at;
	} else if (flag == 'S') {
		diff->filter.functions = at;
	} else if (flag == FLAG_SYMBOL_DIR) {
		names_add_dir(&diff->names, at);
	} else if (flag == FLAG_ADDR2LINE) {
		diff->names.addr2line = at;
	} else if (flag == FLAG_NO_DEMANGLE) {
		diff->names.keep_mangled = true;
	}
}

static void parse(struct diff *diff, char **arguments)
{
	struct parser parser = { .command = &diff_command, .rest = arguments };

	for (int flag; (flag = next_flag(&parser)) || *parser.rest;) {
		if (flag) {
			take_flag(diff, &parser, flag);
			continue;
		}
		if (diff->nr_paths < NR_SIDES)
			diff->paths[diff->nr_paths] = *parser.rest;
		diff->nr_paths++;
		parser.rest++;
	}
	if (diff->nr_paths && diff->nr_paths != NR_SIDES)
		die(STATUS_USAGE,
		    "diff compares two captures; write psample diff OLD NEW");
}

static void settle_format(struct diff *diff)
{
	const char *ending = diff->output ? strrchr(diff->output, '.') : NULL;

	if (diff->format == NR_FORMATS && ending)
		diff->format = format_named(ending + 1);
	if (diff->format == NR_FORMATS)
		diff->format = TEXT;
	diff->filter.for_people = diff->format != JSON;
	diff->names.inlines |= diff->format != JSON;
}

static void doubt(struct diff *diff, const char *why)
{
	profile_warn(diff->comparison.profiles, "%s", why);
	if (!diff->doubt)
		diff->doubt = why;
}

static bool warns_of(const struct profile *profile, unsigned code)
{
	for (uint32_t i = 0; i < profile->nr_warnings; i++)
		if (profile->codes[i] == code)
			return true;
	return false;
}

/*
 * Of one that has no figure. In version 1 none has, and only the words of
 * warnings were kept.
 */
static bool warns_of_shortfall(const struct profile *profile)
{
	for (uint32_t i = 0;
	     profile->recording.version == 1 && i < profile->nr_warnings; i++)
		if (strstr(profile->warnings[i], " samples due "))
			return true;
	return warns_of(profile, PSAMPLE_DIAG_CPU_LACKS_EVENT) ||
	       warns_of(profile, PSAMPLE_DIAG_CPU_UNPLUGGED) ||
	       warns_of(profile, PSAMPLE_DIAG_PMU_SILENT);
}

static void read_side(struct diff *diff, enum side side)
{
	struct profile *first = diff->comparison.profiles;
	struct profile *profile = &first[side];
	const char *path = diff->paths[side];
	uint32_t nr_warnings;
	bool has_shortfall, has_weights;

	keep_apart(path, diff->output);
	read_input(profile, &(struct input){ .path = path });
	names_resolve(profile, &diff->names);
	profile_select(profile, &diff->filter);
	if (!profile->event->counts.count)
		die(STATUS_FAILURE,
		    "%s has no samples of running code to compare; 'psample report' says why",
		    path);
	has_shortfall = warns_of_shortfall(profile);
	has_weights = !profile->event->averaged &&
		      !warns_of(profile, PSAMPLE_DIAG_OVERWEIGHT);
	nr_warnings = profile->nr_warnings;
	profile->nr_warnings = 0;
	for (uint32_t i = 0; i < nr_warnings; i++)
		profile_warn(first, "%s: %s", path, profile->warnings[i]);
	if (profile->damaged)
		doubt(diff, profile_format(first, "%s is not whole", path));
	if (has_shortfall)
		doubt(diff,
		      profile_format(first, "%s lacks samples that were due",
				     path));
	if (!has_weights)
		doubt(diff, profile_format(first, "%s has no weights that hold",
					   path));
	if (profile->stats[PSAMPLE_STAT_THROTTLED] ||
	    profile->stats[PSAMPLE_STAT_LOST] >
		    running_in(profile->event->unfiltered.counts) / 100)
		doubt(diff,
		      profile_format(
			      first,
			      "%s lacks samples that were lost or throttled",
			      path));
}

static bool is_kernel_only(const struct event *event)
{
	const char *modifiers = event_modifiers(event->name);

	return strchr(modifiers, 'k') && !strchr(modifiers, 'u');
}

static void check_match(struct diff *diff)
{
	const struct profile *profiles = diff->comparison.profiles;
	const struct event *old = profiles[OLD].event,
			   *new = profiles[NEW].event;
	uint64_t differences = profiles[OLD].recording.flags ^
			       profiles[NEW].recording.flags;

	if (!same_unit(old, new))
		die(STATUS_FAILURE,
		    "%s samples '%s' and %s '%s', which do not compare; record both with the same -e",
		    diff->paths[OLD], old->name, diff->paths[NEW], new->name);
	if ((old->flags ^ new->flags) & PSAMPLE_FLAG_NO_KERNEL ||
	    differences & PSAMPLE_FLAG_PTRACE)
		doubt(diff, "only one of the captures sampled the kernel");
	if (is_kernel_only(old) != is_kernel_only(new))
		doubt(diff, "only one of the captures sampled user space");
	if (differences & PSAMPLE_FLAG_WHOLE_CPUS)
		doubt(diff, "only one of the captures sampled whole CPUs");
	if (strcmp(profiles[OLD].recording.machine,
		   profiles[NEW].recording.machine))
		doubt(diff, "the captures are from different architectures");
}

static bool grew(const struct diff *diff, const struct change *change)
{
	return cost(&diff->comparison, change, NEW) * 1e5 >
	       cost(&diff->comparison, change, OLD) *
		       (1e5 + (double)diff->allowed);
}

/* One stray sample is no regression, but the total gets no such benefit. */
static void find_failures(struct diff *diff)
{
	struct comparison *comparison = &diff->comparison;

	comparison->total.fails = grew(diff, &comparison->total);
	FOR_EACH_IN(struct change, change, &comparison->sorted)
		change->fails = !change->time_noise && grew(diff, change);
}

static void say_failure(const struct diff *diff, const struct change *change)
{
	say("%.500s grew by more than %.*s%%: %s", change->name,
	    (int)strcspn(diff->threshold, "%"), diff->threshold,
	    growth(&diff->comparison, change).text);
}

/* What no sample stands for could be any function's growth. */
static bool is_blind(const struct diff *diff, enum side side)
{
	const struct comparison *comparison = &diff->comparison;
	uint64_t unsampled = comparison->profiles[side].event->unsampled;
	uint64_t part = hundredths(
		unsampled, unsampled + comparison->total.of[side].weight);

	if (part <= MIN_UNSAMPLED_PERCENT * 100 ||
	    (part <= MAX_UNSAMPLED_PERCENT * 100 && part * 10 <= diff->allowed))
		return false;
	say("--fail-above cannot judge, as %s of %s is unsampled; 'psample report' shows what is known of the cause",
	    share(part, 10000).text, diff->paths[side]);
	return true;
}

static int give_verdict(const struct diff *diff)
{
	const struct comparison *comparison = &diff->comparison;
	unsigned count = comparison->total.fails;

	if (diff->doubt) {
		say("--fail-above cannot judge, as %s; record both again, alike",
		    diff->doubt);
		return STATUS_FAILURE;
	}
	/* The total includes what is unsampled, so its growth is certain. */
	if (!(count && comparison->counts_unsampled) &&
	    (is_blind(diff, NEW) || is_blind(diff, OLD)))
		return STATUS_FAILURE;
	if (count)
		say_failure(diff, &comparison->total);
	FOR_EACH_IN(const struct change, change, &comparison->sorted)
		if (change->fails && count++ < MAX_NAMED_FAILURES)
			say_failure(diff, change);
	return count ? STATUS_GREW : 0;
}

static void show(struct diff *diff)
{
	struct comparison *comparison = &diff->comparison;
	const struct profile *first = comparison->profiles;
	struct output out;

	open_output(&out, diff->output);
	if (diff->format == JSON)
		show_changes_json(&out, comparison);
	else if (diff->format == SVG)
		show_changes_svg(&out, comparison, diff->merge_threads);
	else
		show_changes(&out, comparison,
			     diff->rows == UINT64_MAX ? screenful(&out) :
							(unsigned)diff->rows);
	flush_output(&out);
	for (uint32_t i = 0; out.path && i < first->nr_warnings; i++)
		say("warning: %s", first->warnings[i]);
	close_output(&out);
}

static int run(char **arguments)
{
	struct diff diff = {
		.paths = { "psample.data.old", "psample.data" },
		.filter.states = 1 << PSAMPLE_STATE_USER |
				 1 << PSAMPLE_STATE_KERNEL,
		.filter.whole_names = true,
		.rows = UINT64_MAX,
		.format = NR_FORMATS,
	};
	struct comparison *comparison = &diff.comparison;
	int status = 0;

	parse(&diff, arguments);
	settle_format(&diff);
	comparison->counts_unsampled = !diff.filter.comms &&
				       !diff.filter.modules &&
				       !diff.filter.functions;
	for (enum side side = OLD; side < NR_SIDES; side++) {
		profile_init(&comparison->profiles[side]);
		read_side(&diff, side);
	}
	check_match(&diff);
	compare(comparison);
	if (diff.threshold)
		find_failures(&diff);
	show(&diff);
	if (diff.threshold)
		status = give_verdict(&diff);
	comparison_free(comparison);
	return status;
}

const struct command diff_command = {
	.usage = "[FLAGS] [OLD NEW]",
	.flags = flags,
	.run = run,
};
