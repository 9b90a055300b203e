/* A comparison as a table, and as JSON. */
#include "show.h"

#include "cli/views/summary.h"
#include "lib/base/format.h"

static uint64_t rounded(double value)
{
	return value < 1e18 ? (uint64_t)(value + 0.5) : UINT64_C(1) << 60;
}

/* With @decimals of its digits, 1 or 2, after the point. */
static struct figure signed_figure(int64_t value, int decimals,
				   const char *unit)
{
	unsigned scale = decimals == 1 ? 10 : 100;
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%c%llu.%0*u%s",
		       value < 0 ? '-' : '+', ULL(llabs(value)) / scale,
		       decimals, (unsigned)(llabs(value) % scale), unit);
	return figure;
}

struct figure growth(const struct comparison *comparison,
		     const struct change *change)
{
	double ratio;

	if (!change->self[OLD])
		return (struct figure){ "new" };
	if (!change->self[NEW])
		return (struct figure){ "gone" };
	ratio = cost(comparison, change, NEW) / cost(comparison, change, OLD);
	return signed_figure((int64_t)rounded(1000 * ratio) - 1000, 1, "%");
}

static bool is_time(const struct comparison *comparison)
{
	return period_ns(&comparison->profiles[OLD].run);
}

/* Milliseconds for a clock; events get a prefix to stay narrow. */
static struct figure amount(const struct comparison *comparison,
			    const struct change *change, enum side side)
{
	double value = cost(comparison, change, side);
	const char *prefix = " kMGTPE";
	struct figure figure;

	if (is_time(comparison))
		value /= 1e6;
	for (; value >= 1e7 && prefix[1]; prefix++)
		value /= 1000;
	psample_format(figure.text, sizeof(figure.text), "%llu%.*s",
		       ULL(rounded(value)), *prefix != ' ', prefix);
	return figure;
}

static void print_change(struct output *out,
			 const struct comparison *comparison,
			 const struct change *change)
{
	const uint64_t *all = comparison->total.self;
	bool grew = cost(comparison, change, NEW) >
		    cost(comparison, change, OLD);

	if (!change->share_noise || !change->time_noise)
		print_colour(out,
			     (change->time_noise ? change->shift > 0 : grew) ?
				     RED :
				     GREEN);
	print(out, "%7s %7s %7s%c %8s %8s %8s%c %c ",
	      share(change->self[OLD], all[OLD]).text,
	      share(change->self[NEW], all[NEW]).text,
	      signed_figure(change->shift, 2, "").text,
	      change->share_noise ? '~' : ' ',
	      amount(comparison, change, OLD).text,
	      amount(comparison, change, NEW).text,
	      growth(comparison, change).text, change->time_noise ? '~' : ' ',
	      change->fails ? '!' : ' ');
	print_last(out, change->name, 55);
}

static void print_side(struct output *out, const char *title,
		       const struct profile *profile)
{
	print_line(out, "%s: %llu samples of %s in %s s; %.200s", title,
		   ULL(samples_in(profile->selected)), profile->run.event,
		   seconds(profile->elapsed).text, profile->run.command);
}

void show_changes(struct output *out, const struct comparison *comparison,
		  unsigned rows)
{
	const struct change *changes = comparison->changes.array.items;
	uint32_t count = comparison->changes.array.count;
	const char *unit = is_time(comparison) ? "CPU time, ms" : "Events";

	print_warnings(out, &comparison->profiles[OLD]);
	print_side(out, "old", &comparison->profiles[OLD]);
	print_side(out, "new", &comparison->profiles[NEW]);
	print_colour(out, BOLD);
	print(out, "\n%-26s%s%s\n%7s %7s %7s  %8s %8s %8s    ", "  Share", unit,
	      comparison->per_second ? " a second" : "", "Old", "New", "Change",
	      "Old", "New", "Change");
	print_last(out, "Function", 55);
	print_change(out, comparison, &comparison->total);
	for (uint32_t i = 0; i < count && (!rows || i < rows); i++)
		print_change(out, comparison, &changes[i]);
	if (rows && rows < count)
		print_line(out, "%u more; --rows 0 shows them", count - rows);
	print_line(out, "~ marks a change within the sampling noise");
}

static const char *truth(bool value)
{
	return value ? "true" : "false";
}

static void print_member(struct output *out,
			 const struct comparison *comparison,
			 const struct change *change)
{
	struct figure shift = signed_figure(change->shift, 2, "");

	json_text(out, "{", "name", change->name);
	json_text(out, ", ", "module", change->module);
	json_number(out, ", ", "old", change->self[OLD]);
	json_number(out, ", ", "new", change->self[NEW]);
	json_number(out, ", ", "old_cost",
		    rounded(cost(comparison, change, OLD)));
	json_number(out, ", ", "new_cost",
		    rounded(cost(comparison, change, NEW)));
	print(out,
	      ", \"share_change\": %s, \"noise\": %s, \"cost_noise\": %s, \"fails\": %s}",
	      shift.text + (change->shift >= 0), truth(change->share_noise),
	      truth(change->time_noise), truth(change->fails));
}

void show_changes_json(struct output *out, const struct comparison *comparison)
{
	const char *before = "";

	json_text(out, "{", "unit",
		  is_time(comparison) ? "nanoseconds" : "events");
	print(out, ", \"per_second\": %s,\n ", truth(comparison->per_second));
	json_warnings(out, &comparison->profiles[OLD]);
	for (enum side side = OLD; side < NR_SIDES; side++) {
		const struct profile *profile = &comparison->profiles[side];

		json_text(out,
			  side == OLD ? ",\n \"old\": {" : ",\n \"new\": {",
			  "event", profile->run.event);
		json_text(out, ", ", "command", profile->run.command);
		json_number(out, ", ", "samples", comparison->total.self[side]);
		print(out, ", \"seconds\": %s}",
		      seconds(profile->elapsed).text);
	}
	print(out, ",\n \"total\": ");
	print_member(out, comparison, &comparison->total);
	print(out, ",\n \"functions\": [");
	FOR_EACH(const struct change, change, &comparison->changes) {
		print(out, "%s\n  ", before);
		print_member(out, comparison, change);
		before = ",";
	}
	print(out, "]}\n");
}
