/* psample diff: what gained and what lost between two captures. */
#include "cli/cli.h"
#include "cli/names/names.h"
#include "cli/read/input.h"
#include "cli/read/select.h"
#include "show.h"

enum {
	STATUS_GREW = 3,
	MAX_NAMED_FAILURES = 5
};

enum {
	FLAG_FAIL_ABOVE = FLAG_LONG,
	FLAG_PER_SECOND,
	FLAG_FORMAT,
	FLAG_ROWS,
	FLAG_SYMBOL_DIR,
	FLAG_NO_DEMANGLE
};

/* The letters are those of perf diff, whose -o and -c mean other things. */
static const struct flag flags[] = {
	{ FLAG_FAIL_ABOVE, "fail-above", "PERCENT",
	  "exit with 3 if CPU time grew by more" },
	{ FLAG_PER_SECOND, "per-second", NULL,
	  "divide CPU time by each run's length" },
	{ FLAG_FORMAT, "format", "NAME", "text or json" },
	{ FLAG_ROWS, "rows", "N", "show N rows; 0 for all" },
	{ 'C', "comms", "NAMES", "only these commands" },
	{ 'd', "dsos", "NAMES", "only these modules" },
	{ 'S', "symbols", "NAMES", "only these functions" },
	{ FLAG_SYMBOL_DIR, "symbol-dir", "DIR",
	  "find unstripped files under DIR" },
	{ FLAG_NO_DEMANGLE, "no-demangle", NULL,
	  "keep C++ and Rust names as they are" },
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
	bool json;
	const char *doubt; /* the first reason why nothing may pass, or NULL */
};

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
		diff->json = !strcmp(at, "json");
		if (!diff->json && strcmp(at, "text"))
			die(STATUS_USAGE,
			    "--format cannot be '%s'; give text or json", at);
	} else if (flag == FLAG_PER_SECOND) {
		diff->comparison.per_second = true;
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

static void doubt(struct diff *diff, const char *why)
{
	profile_warn(diff->comparison.profiles, "%s", why);
	if (!diff->doubt)
		diff->doubt = why;
}

static void read_side(struct diff *diff, enum side side)
{
	struct profile *first = diff->comparison.profiles;
	struct profile *profile = &first[side];
	const char *path = diff->paths[side];
	uint32_t nr_warnings;

	read_input(profile, &(struct input){ .path = path });
	names_resolve(profile, &diff->names);
	profile_select(profile, &diff->filter);
	if (!samples_in(profile->selected))
		die(STATUS_FAILURE,
		    "%s has no samples of running code to compare; 'psample report' says why",
		    path);
	nr_warnings = profile->nr_warnings;
	profile->nr_warnings = 0;
	for (uint32_t i = 0; i < nr_warnings; i++)
		profile_warn(first, "%s: %s", path, profile->warnings[i]);
	if (profile->damaged)
		doubt(diff, profile_format(first, "%s is not whole", path));
	if (profile->mixed)
		doubt(diff, profile_format(first, "%s mixes rates", path));
	if (profile->stats[PSAMPLE_STAT_THROTTLED] ||
	    profile->stats[PSAMPLE_STAT_LOST] >
		    samples_in(profile->unfiltered) / 100)
		doubt(diff,
		      profile_format(
			      first,
			      "%s lacks samples that were lost or throttled",
			      path));
}

static bool is_kernel_only(const struct run *run)
{
	const char *modifiers = event_modifiers(run->event);

	return strchr(modifiers, 'k') && !strchr(modifiers, 'u');
}

static void check_match(struct diff *diff)
{
	const struct run *old = &diff->comparison.profiles[OLD].run;
	const struct run *new = &diff->comparison.profiles[NEW].run;
	uint64_t differences = old->flags ^ new->flags;

	if (!same_unit(old, new))
		die(STATUS_FAILURE,
		    "%s samples '%s' and %s '%s', which do not compare; record both with the same -e",
		    diff->paths[OLD], old->event, diff->paths[NEW], new->event);
	if (differences & (PSAMPLE_FLAG_NO_KERNEL | PSAMPLE_FLAG_PTRACE))
		doubt(diff, "only one of the captures sampled the kernel");
	if (is_kernel_only(old) != is_kernel_only(new))
		doubt(diff, "only one of the captures sampled user space");
	if (differences & PSAMPLE_FLAG_WHOLE_CPUS)
		doubt(diff, "only one of the captures sampled whole CPUs");
	if (strcmp(old->machine, new->machine))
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
	FOR_EACH(struct change, change, &comparison->changes)
		change->fails = !change->time_noise && grew(diff, change);
}

static void say_failure(const struct diff *diff, const struct change *change)
{
	say("%.500s grew by more than %.*s%%: %s", change->name,
	    (int)strcspn(diff->threshold, "%"), diff->threshold,
	    growth(&diff->comparison, change).text);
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
	if (count)
		say_failure(diff, &comparison->total);
	FOR_EACH(const struct change, change, &comparison->changes)
		if (change->fails && count++ < MAX_NAMED_FAILURES)
			say_failure(diff, change);
	return count ? STATUS_GREW : 0;
}

static int run(char **arguments)
{
	struct diff diff = {
		.paths = { "psample.data.old", "psample.data" },
		.filter.states = 1 << PSAMPLE_STATE_USER |
				 1 << PSAMPLE_STATE_KERNEL,
		.rows = UINT64_MAX,
	};
	struct comparison *comparison = &diff.comparison;
	struct output out;
	int status = 0;

	parse(&diff, arguments);
	for (enum side side = OLD; side < NR_SIDES; side++) {
		profile_init(&comparison->profiles[side]);
		read_side(&diff, side);
	}
	check_match(&diff);
	compare(comparison);
	if (diff.threshold)
		find_failures(&diff);
	open_output(&out, NULL);
	if (diff.json)
		show_changes_json(&out, comparison);
	else
		show_changes(&out, comparison,
			     diff.rows == UINT64_MAX ? screenful(&out) :
						       (unsigned)diff.rows);
	fflush(out.file);
	if (diff.threshold)
		status = give_verdict(&diff);
	psample_table_free(&comparison->changes);
	profile_free(&comparison->profiles[OLD]);
	profile_free(&comparison->profiles[NEW]);
	return status;
}

const struct command diff_command = {
	.usage = "[FLAGS] [OLD NEW]",
	.flags = flags,
	.run = run,
};
