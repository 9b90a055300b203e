/* The tables and strings of a profile. */
#include "profile.h"

#include "cli/cli.h"
#include "lib/base/format.h"

struct string {
	uint32_t checksum;
	uint32_t rival; /* counts the earlier strings with that checksum */
	char *text;
};

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ .to = UINT64_MAX, .first = UINT64_MAX };
	TABLE_INIT(&profile->strings, profile, struct string, rival);
	TABLE_INIT(&profile->modules, profile, struct module, release);
	TABLE_INIT(&profile->frames, profile, struct frame, variant);
	TABLE_INIT(&profile->branches, profile, struct branch, key);
	TABLE_INIT(&profile->threads, profile, struct thread, comm);
	TABLE_INIT(&profile->counts, profile, struct count, state);
	TABLE_INIT(&profile->functions, profile, struct function, path);
	TABLE_INIT(&profile->cpus, profile, struct cpu, number);
}

void profile_free(struct profile *profile)
{
	FOR_EACH(struct string, string, &profile->strings)
		psample_free(&profile->memory, string->text);
	psample_table_free(&profile->strings);
	psample_table_free(&profile->modules);
	psample_table_free(&profile->frames);
	psample_table_free(&profile->branches);
	psample_array_free(&profile->memory, &profile->stacks);
	psample_table_free(&profile->threads);
	psample_table_free(&profile->counts);
	psample_table_free(&profile->functions);
	psample_table_free(&profile->cpus);
}

void out_of_memory(void)
{
	die(STATUS_FAILURE,
	    "out of memory; report a part with --time FROM,TO, or use a larger machine");
}

void *profile_alloc(struct profile *profile, size_t count, size_t size)
{
	void *items = count > SIZE_MAX / size ?
			      NULL :
			      psample_alloc(&profile->memory, count * size);

	if (!items)
		out_of_memory();
	return items;
}

void *profile_append(struct profile *profile, struct psample_array *array,
		     size_t size)
{
	void *item = psample_array_add(&profile->memory, array, size, 1);

	if (!item)
		out_of_memory();
	return item;
}

uint32_t table_add(struct psample_table *table, const void *key)
{
	uint32_t id = psample_table_add(table, key);

	if (!id)
		out_of_memory();
	return id;
}

void *table_item(struct psample_table *table, const void *key)
{
	return psample_table_at(table, table_add(table, key));
}

const char *profile_string(struct profile *profile, const char *text,
			   size_t size)
{
	struct string key = { 0 };

	size = strnlen(text, size);
	for (key.checksum = psample_crc32(0, text, size);; key.rival++) {
		struct string *string = table_item(&profile->strings, &key);

		if (!string->text)
			string->text =
				memcpy(profile_alloc(profile, size + 1, 1),
				       text, size);
		if (!strncmp(string->text, text, size) && !string->text[size])
			return string->text;
	}
}

static const char *format_list(struct profile *profile, const char *format,
			       va_list args)
{
	char text[2 * PSAMPLE_MAX_PAYLOAD];

	return profile_string(profile, text,
			      psample_vsformat(text, sizeof(text), format,
					       args));
}

const char *profile_format(struct profile *profile, const char *format, ...)
{
	const char *text;
	va_list args;

	va_start(args, format);
	text = format_list(profile, format, args);
	va_end(args);
	return text;
}

void profile_warn(struct profile *profile, const char *format, ...)
{
	const char *text;
	va_list args;

	if (profile->nr_warnings == MAX_WARNINGS)
		return;
	va_start(args, format);
	text = format_list(profile, format, args);
	va_end(args);
	for (uint32_t i = 0; i < profile->nr_warnings; i++)
		if (profile->warnings[i] == text)
			return;
	if (profile->nr_warnings == MAX_WARNINGS - 1)
		text = "there are more warnings; report fewer captures at once to see them";
	profile->warnings[profile->nr_warnings++] = text;
}

uint32_t profile_thread(struct profile *profile, struct thread thread)
{
	if (profile->nr_captures > MAX_CAPTURES_BY_THREAD &&
	    !profile->keep_threads)
		thread.pid = thread.tid = 0;
	return table_add(&profile->threads, &thread);
}

uint32_t *find_branch(struct psample_table *branches, uint32_t parent,
		      uint32_t key)
{
	const struct branch branch = { .parent = parent, .key = key };

	return &((struct branch *)table_item(branches, &branch))->child;
}

void add_count(struct psample_table *counts, const struct count *count)
{
	((struct count *)table_item(counts, count))->count += count->count;
}

uint64_t period_ns(const struct run *run)
{
	if (!(run->flags & PSAMPLE_FLAG_CLOCK))
		return 0;
	return run->period || !run->frequency ? run->period :
						1000000000 / run->frequency;
}

uint64_t sample_weight(const struct profile *profile)
{
	const uint64_t *stats = profile->stats;
	uint64_t weight = period_ns(&profile->run);

	if (!weight)
		weight = profile->run.period;
	if (!weight && stats[PSAMPLE_STAT_SAMPLES])
		weight = stats[PSAMPLE_STAT_EVENTS] /
			 stats[PSAMPLE_STAT_SAMPLES];
	return weight ? weight : 1;
}

/* A tracepoint's name has a colon too. */
const char *event_modifiers(const char *event)
{
	const char *colon = strrchr(event, ':');

	if (colon && !colon[1 + strspn(colon + 1, "ukhpP")])
		return colon;
	return event + strlen(event);
}

static size_t event_length(const char *event)
{
	return (size_t)(event_modifiers(event) - event);
}

bool same_unit(const struct run *a, const struct run *b)
{
	size_t length = event_length(a->event);

	return a->flags & b->flags & PSAMPLE_FLAG_CLOCK ||
	       (length == event_length(b->event) &&
		!memcmp(a->event, b->event, length));
}

const char *build_id_text(struct profile *profile, const struct module *module)
{
	char text[2 * PSAMPLE_MAX_BUILD_ID + 1];
	size_t size = 0;

	for (uint32_t i = 0; i < module->build_id_size; i++)
		size += psample_format(text + size, 3, "%02x",
				       module->build_id[i]);
	return profile_string(profile, text, size);
}

const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}
