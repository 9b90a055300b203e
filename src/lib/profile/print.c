/* The table of the hottest functions. */
#include "../base/format.h"
#include "profile.h"

struct psample_row {
	uint64_t start;
	const struct psample_module *module; /* NULL for "[other]" */
	const char *name;
	uint32_t seen_in;	       /* the last count that it was added to */
	uint64_t samples, self, total; /* the last two by weight */
};

/* The row of the innermost function of @stack; NULL without memory. */
static struct psample_row *psample_row_of(const struct psample_profile *profile,
					  struct psample_table *rows,
					  const struct psample_stack *stack)
{
	struct psample_function function = { 0, 0, 0 };
	struct psample_row key = { 0, NULL, NULL, 0, 0, 0, 0 }, *row;

	if (stack) {
		key.module = stack->module;
		key.name = psample_name_at(stack->module, stack->address,
					   &function);
		if (PSAMPLE_WITH_STACKS && !key.name && profile->start_of)
			function.start = profile->start_of(profile->context,
							   stack->module,
							   stack->address, 0);
		key.start = function.start ? function.start : stack->address;
	}
	row = (struct psample_row *)psample_table_get(rows, &key);
	if (row)
		row->name = key.name;
	return row;
}

/* Adds @count to each function of its stack once. Returns whether it could. */
static int psample_add_rows(const struct psample_profile *profile,
			    struct psample_table *rows,
			    const struct psample_count *count, uint32_t mark)
{
	uint32_t id = count->key.stack;

	do {
		const struct psample_stack *stack =
			psample_stack_at(&profile->tree, id);
		struct psample_row *row = psample_row_of(profile, rows, stack);

		if (!row)
			return 0;
		if (id == count->key.stack) {
			row->samples += count->count;
			row->self += count->weight;
		}
		if (PSAMPLE_WITH_STACKS && row->seen_in != mark)
			row->total += count->weight;
		row->seen_in = mark;
		id = PSAMPLE_WITH_STACKS && stack ? stack->caller : 0;
	} while (id);
	return 1;
}

/* The hottest first: by .self, and then by .total. */
static int psample_compare_rows(const void *first, const void *second)
{
	const struct psample_row *a = (const struct psample_row *)first;
	const struct psample_row *b = (const struct psample_row *)second;

	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	return PSAMPLE_WITH_STACKS ?
		       (a->total < b->total) - (a->total > b->total) :
		       0;
}

/* Names come from the profiled program, and must not drive a terminal. */
static int psample_add_line(struct psample_memory *memory,
			    struct psample_array *text, char *line)
{
	char *at;

	for (at = line; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	*at++ = '\n';
	return psample_array_append(memory, text, line, 1,
				    (uint32_t)(at - line));
}

static void psample_format_row(char *line, size_t size,
			       const struct psample_row *row, uint64_t all)
{
	const char *path = row->module ? row->module->path : "[other]";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	unsigned self = (unsigned)((row->self * 1000 + all / 2) / all);
	unsigned total =
		PSAMPLE_WITH_STACKS ?
			(unsigned)((row->total * 1000 + all / 2) / all) :
			self;
	char name[200];

	psample_format(name, sizeof(name),
		       row->name || !row->start ? "%s" : "%.100s+0x%llx",
		       row->name ? row->name : file,
		       (unsigned long long)row->start);
	psample_format(line, size, "%3u.%u%% %3u.%u%% %8llu  %-34s %s",
		       self / 10, self % 10, total / 10, total % 10,
		       (unsigned long long)row->samples, name, file);
}

static int psample_print_event(struct psample_profile *profile, unsigned event,
			       unsigned most, struct psample_array *text)
{
	struct psample_setup *setup = profile->stage.setup;
	const struct psample_count *count;
	struct psample_table rows;
	uint64_t all = 0;
	char line[320];
	uint32_t i;
	int fits;

	psample_format(line, sizeof(line),
		       "  self  total  samples  %-34s module%s%s", "function",
		       setup->nr_events > 1 ? ", for " : "",
		       setup->nr_events > 1 ? setup->events[event].name : "");
	fits = psample_add_line(&setup->memory, text, line);
	psample_table_init(&rows, &setup->memory, sizeof(struct psample_row),
			   offsetof(struct psample_row, name));
	for (i = 0;
	     fits && (count = psample_count_at(&profile->tree.counts, i));
	     i++) {
		if (count->key.event != event || !count->weight)
			continue;
		fits = psample_add_rows(profile, &rows, count, i + 1);
		all += count->weight;
	}
	psample_sort(rows.array.items, rows.array.count,
		     sizeof(struct psample_row), psample_compare_rows);
	most = most ? PSAMPLE_MIN(most, rows.array.count) : rows.array.count;
	for (i = 0; fits && all && i < most; i++) {
		psample_format_row(
			line, sizeof(line),
			(const struct psample_row *)rows.array.items + i, all);
		fits = psample_add_line(&setup->memory, text, line);
	}
	psample_table_free(&rows);
	return fits;
}

int psample_profile_print(struct psample_profile *profile, unsigned rows,
			  struct psample_array *text)
{
	unsigned event;

	for (event = 0; event < profile->stage.setup->nr_events; event++)
		if (!psample_print_event(profile, event, rows, text))
			return -ENOMEM;
	return 0;
}
