#include "compare.h"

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

static void add_side(struct comparison *comparison,
		     struct psample_table *builds, enum side side)
{
	struct profile *profile = &comparison->profiles[side];

	FOR_EACH(const struct frame, frame, &profile->frames) {
		const struct function *function =
			function_at(profile, frame->function);
		struct change key = { .kernel = function->kernel }, *change;

		if (!frame->self)
			continue;
		key.name = name_in_both(comparison, builds, side, function);
		change = table_item(&comparison->changes, &key);
		change->module = function->path;
		change->self[side] += frame->self;
	}
	comparison->total.self[side] = samples_in(profile->selected);
	comparison->weights[side] = (double)sample_weight(profile);
	if (comparison->per_second)
		comparison->weights[side] *=
			1e6 / (double)PSAMPLE_MAX(profile->elapsed, 1);
}

double cost(const struct comparison *comparison, const struct change *change,
	    enum side side)
{
	return (double)change->self[side] * comparison->weights[side];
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
		count += change->self[OLD] + change->self[NEW] >= MIN_SAMPLES;
	for (; count > 1; count = (count + 1) / 2)
		limit += 1.3;
	return limit;
}

/* With no change, each sample would be in NEW with this @chance. */
static bool is_noise(const struct change *change, double chance, double limit)
{
	double count = (double)(change->self[OLD] + change->self[NEW]);
	double excess = (double)change->self[NEW] - count * chance;

	/* The margin is for small counts, whose tails are long. */
	excess = (excess < 0 ? -excess : excess) - 1;
	return excess <= 0 || count < MIN_SAMPLES ||
	       excess * excess <= limit * count * chance * (1 - chance);
}

static void judge(const struct comparison *comparison, struct change *change,
		  double limit)
{
	const uint64_t *all = comparison->total.self;
	const double *weights = comparison->weights;
	double both = (double)(all[OLD] + all[NEW]);
	double rest =
		1 - (double)(change->self[OLD] + change->self[NEW]) / both;

	change->shift = (int64_t)hundredths(change->self[NEW], all[NEW]) -
			(int64_t)hundredths(change->self[OLD], all[OLD]);
	change->share_noise =
		is_noise(change, (double)all[NEW] / both, limit * rest);
	change->time_noise = is_noise(
		change, weights[OLD] / (weights[OLD] + weights[NEW]), limit);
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
		order = COMPARE(b->self[NEW], a->self[NEW]);
	return order ? order : strcmp(a->name, b->name);
}

void compare(struct comparison *comparison)
{
	struct psample_table builds, *changes = &comparison->changes;
	double limit;

	TABLE_INIT(changes, comparison->profiles, struct change, kernel);
	list_builds(comparison, &builds);
	add_side(comparison, &builds, OLD);
	add_side(comparison, &builds, NEW);
	psample_table_free(&builds);
	limit = noise_limit(comparison);
	comparison->total.name = "[total]";
	comparison->total.module = "";
	judge(comparison, &comparison->total, limit);
	FOR_EACH(struct change, change, changes)
		judge(comparison, change, limit);
	psample_sort(changes->array.items, changes->array.count,
		     sizeof(struct change), compare_changes);
}
