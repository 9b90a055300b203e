/* A comparison as a table, and as JSON. */
#include "show.h"

#include "cli/views/columns.h"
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

	if (!change->of[OLD].weight)
		return (struct figure){ "new" };
	if (!change->of[NEW].weight)
		return (struct figure){ "gone" };
	ratio = cost(comparison, change, NEW) / cost(comparison, change, OLD);
	return signed_figure((int64_t)rounded(1000 * ratio) - 1000, 1, "%");
}

static bool is_time(const struct comparison *comparison)
{
	return is_clock(comparison->profiles[OLD].event);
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
	const struct function function = { .label = change->label,
					   .inlined = change->inlined };
	const struct portion *all = comparison->total.of;
	bool grew = cost(comparison, change, NEW) >
		    cost(comparison, change, OLD);

	if (!change->share_noise || !change->time_noise)
		print_colour(out,
			     (change->time_noise ? change->shift > 0 : grew) ?
				     RED :
				     GREEN);
	print(out, "%7s %7s %7s%c %8s %8s %8s%c %c ",
	      share(change->of[OLD].weight, all[OLD].weight).text,
	      share(change->of[NEW].weight, all[NEW].weight).text,
	      signed_figure(change->shift, 2, "").text,
	      change->share_noise ? '~' : ' ',
	      amount(comparison, change, OLD).text,
	      amount(comparison, change, NEW).text,
	      growth(comparison, change).text, change->time_noise ? '~' : ' ',
	      change->fails ? '!' : ' ');
	print_function(out, &function, false, 55);
}

const char *describe_side(struct comparison *comparison, enum side side)
{
	struct profile *profile = &comparison->profiles[side];
	const struct event *event = profile->event;
	const char *unsampled = "";

	if (event->unsampled)
		unsampled = profile_format(profile, ", and %s unsampled",
					   weight_text(profile, event,
						       event->unsampled));
	return profile_format(profile,
			      "%s: %llu samples of %s in %s s%s; %.200s",
			      side == OLD ? "old" : "new",
			      ULL(comparison->total.of[side].samples),
			      event->name, seconds(profile->elapsed).text,
			      unsampled, profile->recording.command);
}

void show_changes(struct output *out, struct comparison *comparison,
		  unsigned rows)
{
	const struct change *changes = comparison->sorted.items;
	uint32_t count = comparison->sorted.count;
	const char *unit = is_time(comparison) ? "CPU time, ms" : "Events";

	print_warnings(out, &comparison->profiles[OLD]);
	for (enum side side = OLD; side < NR_SIDES; side++)
		print_line(out, "%s", describe_side(comparison, side));
	print_colour(out, BOLD);
	print(out, "\n%-26s%s%s\n%7s %7s %7s  %8s %8s %8s    ",
	      comparison->by_total ? "  Share, with callees" : "  Share", unit,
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
	if (change->inlined)
		print(out, ", \"inlined\": true");
	json_text(out, ", ", "module", change->module);
	json_number(out, ", ", "old", change->of[OLD].samples);
	json_number(out, ", ", "new", change->of[NEW].samples);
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
			  "event", profile->event->name);
		json_text(out, ", ", "command", profile->recording.command);
		json_number(out, ", ", "samples",
			    comparison->total.of[side].samples);
		json_number(out, ", ", "unsampled_weight",
			    profile->event->unsampled);
		print(out, ", \"seconds\": %s}",
		      seconds(profile->elapsed).text);
	}
	print(out, ",\n \"total\": ");
	print_member(out, comparison, &comparison->total);
	print(out, ",\n \"functions\": [");
	FOR_EACH_IN(const struct change, change, &comparison->sorted) {
		print(out, "%s\n  ", before);
		print_member(out, comparison, change);
		before = ",";
	}
	print(out, "]}\n");
}
