#include "match.h"

#include "cli/cli.h"
#include "short_name.h"

enum {
	MAX_LISTED_MATCHES = 20
};

/* Only the functions that fit an item best are taken. */
enum fit {
	NO_FIT,
	PART_OF_WHOLE,
	PART_OF_SHORT,
	END_OF_SHORT,
	SHORT_NAME
};

static bool starts_list(const char *list, const char *name, size_t size)
{
	return !strncmp(list, name, size) && (!list[size] || list[size] == ',');
}

/* A name with commas of its own, as templates have, is found too. */
bool lists_name(const char *list, const char *name)
{
	for (const char *item = list; item; item = strchr(item, ',')) {
		item += *item == ',';
		if (starts_list(item, name, strlen(name)))
			return true;
	}
	return false;
}

/* How much of @list is @name, with or without its parameters; or 0. */
static size_t whole_match(const char *list, const char *name)
{
	size_t size = strlen(name);

	for (; size; size--)
		if ((!name[size] || name[size] == '(') &&
		    starts_list(list, name, size))
			break;
	return size;
}

/* Up to the first comma outside brackets. */
static size_t item_size(const char *list)
{
	size_t size = 0;

	for (int depth = 0; list[size] && (list[size] != ',' || depth > 0);
	     size++)
		depth +=
			!!strchr("<(", list[size]) - !!strchr(">)", list[size]);
	return size;
}

static enum fit fit_of(struct profile *profile, const char *item,
		       const struct function *function)
{
	const char *name = short_name_of(profile, function);
	/* A compiler's clone answers to the name of its original too. */
	const char *clone = strstr(item, " [clone ") ? NULL :
						       strstr(name, " [clone ");
	size_t size = clone ? (size_t)(clone - name) : strlen(name);
	size_t wanted = strlen(item);

	if (size == wanted && !strncmp(name, item, size))
		return SHORT_NAME;
	if (size > wanted && !strncmp(name + size - wanted, item, wanted) &&
	    strchr(":./", name[size - wanted - 1]))
		return END_OF_SHORT;
	if (strstr(name, item))
		return PART_OF_SHORT;
	return strstr(function->name, item) ? PART_OF_WHOLE : NO_FIT;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static _Noreturn void refuse(const char *item, struct psample_array *names)
{
	const char **name = names->items;

	psample_sort(name, names->count, sizeof(*name), compare_names);
	say("'%s' is part of %u functions' names; give one of them:", item,
	    names->count);
	for (uint32_t i = 0; i < names->count && i < MAX_LISTED_MATCHES; i++)
		say("  %s", name[i]);
	if (names->count > MAX_LISTED_MATCHES)
		say("  and %u more", names->count - MAX_LISTED_MATCHES);
	exit(STATUS_FAILURE);
}

/* Overloads and instances share a short name, and are taken together. */
static void match_loosely(struct profile *profile, const char *item,
			  enum fit least, bool *listed)
{
	struct psample_table names;

	psample_table_init(&names, &profile->memory, sizeof(char *),
			   sizeof(char *));
	FOR_EACH(const struct function, function, &profile->functions) {
		enum fit fit = fit_of(profile, item, function);

		least = PSAMPLE_MAX(least, fit);
	}
	for (uint32_t id = 1; id <= profile->functions.array.count; id++) {
		const struct function *function = function_at(profile, id);
		const char *name = short_name_of(profile, function);

		if (fit_of(profile, item, function) < least)
			continue;
		listed[0] = listed[id] = true;
		table_add(&names, &name);
	}
	if (names.array.count > 1 && least != SHORT_NAME)
		refuse(item, &names.array);
	psample_table_free(&names);
}

bool *match_functions(struct profile *profile, const char *list,
		      bool whole_names)
{
	uint32_t count = profile->functions.array.count;
	bool *listed = profile_alloc(profile, count + 1, sizeof(*listed));

	while (*list) {
		size_t taken = 0;

		for (uint32_t id = 1; id <= count; id++) {
			size_t size = whole_match(
				list, function_at(profile, id)->name);

			if (size)
				listed[0] = listed[id] = true;
			taken = PSAMPLE_MAX(taken, size);
		}
		if (!taken) {
			taken = ON_HOST ? item_size(list) : strcspn(list, ",");
			if (ON_HOST && taken)
				match_loosely(profile,
					      profile_string(profile, list,
							     taken),
					      whole_names ? SHORT_NAME :
							    PART_OF_WHOLE,
					      listed);
		}
		list += taken + (list[taken] == ',');
	}
	return listed;
}
