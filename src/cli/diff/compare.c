#include "compare.h"

#include "cli/read/short_name.h"

enum {
	/* Fewer samples than this can never stand out from the noise. */
	MIN_SAMPLES = 8
};

/* A compiler numbers its copies of a function afresh in every build. */
static const char *lasting_name(struct profile *profile, const char *name)
{
	static const char *const endings[] = { ".constprop.", ".isra.",
					       ".part.",      ".lto_priv.",
					       ".llvm.",      ".cold.",
					       " [clone ",    ".__uniq." };
	size_t size = strlen(name);

	for (size_t i = 0; i < PSAMPLE_COUNT(endings); i++) {
		const char *found = strstr(name, endings[i]);

		if (found && found > name && found < name + size)
			size = (size_t)(found - name);
	}
	if (size > 5 && !strncmp(name + size - 5, ".cold", 5))
		size -= 5;
	/* Rust's hash. */
	if (size > 19 && !strncmp(name + size - 19, "::h", 3) &&
	    strspn(name + size - 16, "0123456789abcdef") == 16)
		size -= 19;
	return profile_string(profile, name, size);
}

/* What fixes a module's addresses. */
static const char *build_of(struct profile *strings,
			    const struct module *module)
{
	if (module->build_id_size)
		return build_id_text(strings, module);
	if (module->checksum)
		return profile_format(strings, "%x:%llx", module->checksum,
				      ULL(module->text_size));
	if (module->release)
		return profile_format(strings, "%s %s", module->path,
				      module->release);
	return NULL;
}

struct build {
	const char *id;
	/* The key ends here. */
	const char *path;
	unsigned sides;
};

static void list_builds(struct comparison *comparison,
			struct psample_table *builds)
{
	struct profile *strings = comparison->profiles;

	TABLE_INIT(builds, strings, struct build, id);
	for (enum side side = OLD; side < NR_SIDES; side++) {
		FOR_EACH(const struct module, module,
			 &comparison->profiles[side].modules) {
			const char *id = build_of(strings, module);
			struct build *build = table_item(builds, &id);

			build->sides |= id ? 1u << side : 0;
			build->path = module->path;
		}
	}
}

/* Addresses compare only within one build; otherwise they count as a whole. */
static const char *name_in_both(struct comparison *comparison,
				struct psample_table *builds, enum side side,
				const struct function *function)
{
	struct profile *strings = comparison->profiles;
	const struct build *build;
	const char *id;

	if (!function->unnamed)
		return lasting_name(strings, function->name);
	id = build_of(strings,
		      module_at(&comparison->profiles[side], function->module));
	build = table_item(builds, &id);
	if (build->sides == (1 << OLD | 1 << NEW))
		return profile_format(strings, "%s%s", base_name(build->path),
				      strrchr(function->name, '+'));
	return profile_format(strings, "%s+?", base_name(function->path));
}

static void name_side(struct comparison *comparison,
		      struct psample_table *builds, enum side side)
{
	struct profile *profile = &comparison->profiles[side];
	uint32_t count = profile->functions.array.count;

	comparison->change_ids[side] =
		profile_alloc(profile, count + 1, sizeof(uint32_t));
	for (uint32_t id = 1; id <= count; id++) {
		const struct function *function = function_at(profile, id);
		struct change key = { .kernel = function->kernel }, *change;

		key.name = name_in_both(comparison, builds, side, function);
		comparison->change_ids[side][id] =
			table_add(&comparison->changes, &key);
		change = psample_table_at(&comparison->changes,
					  comparison->change_ids[side][id]);
		change->inlined = function->inlined &&
				  (change->inlined || !change->module);
		change->module = function->path;
		change->label =
			function->label == function->name ?
				key.name :
				short_name(comparison->profiles, key.name);
	}
}

void add_samples(struct portion *portion, uint64_t samples, uint64_t weight)
{
	portion->samples += samples;
	portion->weight += weight;
	portion->squares += (double)weight * (double)weight / (double)samples;
}

static void add_side(struct comparison *comparison, enum side side)
{
	struct profile *profile = &comparison->profiles[side];
	/* The last count that each change got, so recursion counts once. */
	const struct count **last = profile_alloc(
		profile, comparison->changes.array.count + 1, sizeof(void *));

	FOR_EACH_IN(const struct count, count, &profile->event->counts) {
		add_samples(&comparison->total.of[side], count->count,
			    count->weight);
		for (uint32_t stack = count->stack; stack;
		     stack = comparison->by_total ?
				     stack_at(profile, stack)->caller :
				     0) {
			uint32_t id =
				comparison->change_ids[side]
						      [stack_at(profile, stack)
							       ->function];
			struct change *change =
				psample_table_at(&comparison->changes, id);

			if (last[id] != count)
				add_samples(&change->of[side], count->count,
					    count->weight);
			last[id] = count;
		}
	}
	psample_free(&profile->memory, last);
}

/* What turns a weight into a cost. */
static double scale(const struct comparison *comparison, enum side side)
{
	uint64_t elapsed = PSAMPLE_MAX(comparison->profiles[side].elapsed, 1);

	return comparison->per_second ? 1e6 / (double)elapsed : 1;
}

double cost(const struct comparison *comparison, const struct change *change,
	    enum side side)
{
	uint64_t weight = change->of[side].weight;

	if (change == &comparison->total && comparison->counts_unsampled)
		weight += comparison->profiles[side].event->unsampled;
	return (double)weight * scale(comparison, side);
}

/*
 * The square of the deviation that noise may reach, so that a diff of two like
 * runs shows a false change about once in a hundred, however many functions it
 * has: 2.6 standard deviations for one function, and 4.4 for a thousand.
 */
static double noise_limit(const struct comparison *comparison)
{
	double limit = 6.6;
	uint32_t count = 0;

	FOR_EACH(const struct change, change, &comparison->changes)
		count += change->of[OLD].samples + change->of[NEW].samples >=
			 MIN_SAMPLES;
	for (; count > 1; count = (count + 1) / 2)
		limit += 1.3;
	return limit;
}

/* With no change, each of the @samples would be in NEW with this @chance. */
static bool is_noise(const double *samples, double chance, double limit)
{
	double count = samples[OLD] + samples[NEW];
	double excess = samples[NEW] - count * chance;

	/* The margin is for small counts, whose tails are long. */
	excess = (excess < 0 ? -excess : excess) - 1;
	return excess <= 0 || count < MIN_SAMPLES - 0.5 ||
	       excess * excess <= limit * count * chance * (1 - chance);
}

/* Samples of unequal weights are as noisy as fewer of one larger weight. */
void judge(const struct comparison *comparison, struct change *change)
{
	const struct portion *all = comparison->total.of, *own = change->of;
	double samples[NR_SIDES], share[NR_SIDES], time[NR_SIDES];
	double rest = 1 - (double)(own[OLD].samples + own[NEW].samples) /
				  (double)(all[OLD].samples + all[NEW].samples);

	for (enum side side = OLD; side < NR_SIDES; side++) {
		const struct portion *like = own[side].weight ? &own[side] :
								&all[side];
		double each = like->squares / (double)like->weight;

		samples[side] = (double)own[side].weight / each;
		share[side] = each / (double)all[side].weight;
		time[side] = each * scale(comparison, side);
	}
	change->shift = (int64_t)hundredths(own[NEW].weight, all[NEW].weight) -
			(int64_t)hundredths(own[OLD].weight, all[OLD].weight);
	change->share_noise = is_noise(samples,
				       share[OLD] / (share[OLD] + share[NEW]),
				       comparison->noise_limit * rest);
	change->time_noise = is_noise(samples,
				      time[OLD] / (time[OLD] + time[NEW]),
				      comparison->noise_limit);
}

/* Its cost may include what was not sampled. */
static void judge_total(struct comparison *comparison)
{
	struct change whole = comparison->total;

	for (enum side side = OLD;
	     comparison->counts_unsampled && side < NR_SIDES; side++) {
		const struct event *event = comparison->profiles[side].event;

		add_samples(&whole.of[side],
			    event->unsampled / sample_weight(event) + 1,
			    event->unsampled);
	}
	judge(comparison, &whole);
	comparison->total.share_noise = true;
	comparison->total.time_noise = whole.time_noise;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = COMPARE(a->share_noise && a->time_noise,
			    b->share_noise && b->time_noise);

	if (!order)
		order = COMPARE(llabs(b->shift), llabs(a->shift));
	if (!order)
		order = COMPARE(b->shift, a->shift);
	if (!order)
		order = COMPARE(b->of[NEW].weight, a->of[NEW].weight);
	return order ? order : strcmp(a->name, b->name);
}

void compare(struct comparison *comparison)
{
	struct psample_array *sorted = &comparison->sorted;
	struct psample_table builds;

	TABLE_INIT(&comparison->changes, comparison->profiles, struct change,
		   kernel);
	list_builds(comparison, &builds);
	for (enum side side = OLD; side < NR_SIDES; side++) {
		name_side(comparison, &builds, side);
		add_side(comparison, side);
	}
	psample_table_free(&builds);
	comparison->noise_limit = noise_limit(comparison);
	comparison->total.name = comparison->total.label = "[total]";
	comparison->total.module = "";
	judge_total(comparison);
	FOR_EACH(struct change, change, &comparison->changes) {
		if (!change->of[OLD].samples && !change->of[NEW].samples)
			continue;
		judge(comparison, change);
		profile_push(comparison->profiles, sorted, change,
			     sizeof(*change));
	}
	psample_sort(sorted->items, sorted->count, sizeof(struct change),
		     compare_changes);
}

void comparison_free(struct comparison *comparison)
{
	psample_table_free(&comparison->changes);
	psample_array_free(&comparison->profiles[OLD].memory,
			   &comparison->sorted);
	for (enum side side = OLD; side < NR_SIDES; side++) {
		psample_free(&comparison->profiles[side].memory,
			     comparison->change_ids[side]);
		profile_free(&comparison->profiles[side]);
	}
}
