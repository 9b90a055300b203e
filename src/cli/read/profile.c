/* The tables and strings of a profile. */
#include "profile.h"

#include "cli/cli.h"
#include "extension.h"
#include "lib/base/format.h"

struct string {
	uint32_t checksum;
	uint32_t rival; /* counts the earlier strings with that checksum */
	char *text;
};

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ .to = UINT64_MAX,
				     .first = UINT64_MAX,
				     .begin = UINT64_MAX };
	TABLE_INIT(&profile->strings, profile, struct string, rival);
	TABLE_INIT(&profile->modules, profile, struct module, release);
	TABLE_INIT(&profile->frames, profile, struct frame, inlined);
	TABLE_INIT(&profile->branches, profile, struct branch, key);
	TABLE_INIT(&profile->threads, profile, struct thread, comm);
	TABLE_INIT(&profile->counts, profile, struct count, event);
	TABLE_INIT(&profile->functions, profile, struct function, inlined);
	if (!ON_HOST)
		return;
	TABLE_INIT(&profile->handlers, profile, struct handler, context);
	psample_table_init(&profile->spans, &profile->memory, sizeof(char *),
			   sizeof(char *));
}

void profile_free(struct profile *profile)
{
	/* On a board, whatever is done with a profile exits next. */
	if (!ON_HOST)
		return;
	while (profile->extensions) {
		struct extension *extension = profile->extensions;

		profile->extensions = extension->next;
		if (extension->free)
			extension->free(extension);
	}
	FOR_EACH_EVENT(event, profile)
		psample_array_free(&profile->memory, &event->counts);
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
	psample_table_free(&profile->spans);
	psample_table_free(&profile->handlers);
	psample_array_free(&profile->memory, &profile->cpus);
}

void profile_extend(struct profile *profile, struct extension *extension)
{
	extension->next = profile->extensions;
	profile->extensions = extension;
}

struct extension *find_extension(const struct profile *profile, char kind)
{
	FOR_EACH_EXTENSION(extension, profile)
		if (strchr(extension->kinds, kind))
			return extension;
	return NULL;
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

void profile_push(struct profile *profile, struct psample_array *array,
		  const void *item, size_t size)
{
	memcpy(profile_append(profile, array, size), item, size);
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

void profile_diagnose(struct profile *profile, unsigned code, const char *text)
{
	if (profile->nr_warnings == MAX_WARNINGS)
		return;
	for (uint32_t i = 0; i < profile->nr_warnings; i++)
		if (profile->warnings[i] == text)
			return;
	if (profile->nr_warnings == MAX_WARNINGS - 1) {
		text = "there are more warnings; report fewer captures at once to see them";
		code = 0;
	}
	profile->codes[profile->nr_warnings] = code;
	profile->warnings[profile->nr_warnings++] = text;
}

void profile_warn(struct profile *profile, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (profile->nr_warnings < MAX_WARNINGS)
		profile_diagnose(profile, 0,
				 format_list(profile, format, args));
	va_end(args);
}

OUT_OF_LINE uint32_t profile_thread(struct profile *profile,
				    struct thread thread)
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
	struct count *sum = table_item(counts, count);

	sum->count += count->count;
	sum->weight += count->weight;
}

struct cpu *profile_cpu(struct profile *profile, uint32_t number)
{
	while (profile->cpus.count <= number)
		profile_append(profile, &profile->cpus, sizeof(struct cpu));
	return (struct cpu *)profile->cpus.items + number;
}

uint32_t profile_add_inlinee(struct profile *profile, uint32_t outer,
			     const char *name)
{
	struct frame key = *frame_at(profile, outer);
	uint32_t id;

	key.inlined++;
	id = table_add(&profile->frames, &key);
	frame_at(profile, id)->name = name;
	frame_at(profile, id)->start = key.start;
	frame_at(profile, outer)->inlinee = id;
	return id;
}

uint64_t sample_weight(const struct event *event)
{
	uint64_t count = all_in(event->unfiltered.counts);

	if (count && (event->mixed || !event->period))
		return PSAMPLE_MAX(all_in(event->unfiltered.weights) / count,
				   1);
	return PSAMPLE_MAX(event->period, 1);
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

bool same_unit(const struct event *a, const struct event *b)
{
	size_t length = event_length(a->name);

	return (is_clock(a) && is_clock(b)) ||
	       (length == event_length(b->name) &&
		!memcmp(a->name, b->name, length));
}

const char *hex_text(struct profile *profile, const uint8_t *build_id,
		     size_t size)
{
	char text[2 * PSAMPLE_MAX_BUILD_ID + 1];

	for (size_t i = 0; i < size; i++)
		psample_format(text + 2 * i, 3, "%02x", build_id[i]);
	return profile_string(profile, text, 2 * size);
}

const char *build_id_text(struct profile *profile, const struct module *module)
{
	return hex_text(profile, module->build_id, module->build_id_size);
}

bool is_library(const char *path)
{
	const char *name = base_name(path);

	return *path == '[' || strstr(name, ".so.") ||
	       (strrchr(name, '.') && !strcmp(strrchr(name, '.'), ".so"));
}
