#include "table.h"

#include "cli/read/interrupts.h"
#include "cli/read/numbers.h"
#include "lib/base/format.h"
#include "lib/base/table.h"
#include "lib/kernel/proc.h"

enum {
	/* In place of a pid. */
	NO_ID = -1,
	IRQ_ID = -2,
	SOFTIRQ_ID = -3
};

/* A process, or whatever else the samples are grouped by. */
struct group {
	int id;
	char name[20];
	/* The key ends here. */
	uint64_t weight;
	char comm[16];
	uint32_t number; /* its ID in the table, which sorting would lose */
};

struct row {
	uint32_t group;
	char function[96], module[24];
	/* The key ends here. */
	uint32_t seen_in; /* the last stack that it was added to */
	uint64_t self, total;
};

struct tally {
	const struct table_request *request;
	struct psample_table groups, rows;
	const struct psample_event *event;
	uint64_t weight;
	uint32_t nr_stacks;
};

void print_on_page(struct page *page, const char *format, ...)
{
	char line[256];
	va_list args;

	if (!page->lines_left)
		return;
	page->lines_left--;
	va_start(args, format);
	psample_vsformat(line,
			 PSAMPLE_MIN(page->width - 1, sizeof(line) - 1) + 1,
			 format, args);
	va_end(args);
	/* The program chooses its names, and must not drive a terminal. */
	for (char *at = line; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	print(page->out, "%s%s\n", line, page->width ? "\033[K" : "");
}

char *format_share(char text[8], uint64_t part, uint64_t whole)
{
	unsigned tenths = (unsigned)quotient(part * 1000, whole);

	psample_format(text, 8, "%3u.%u%%", tenths / 10, tenths % 10);
	return text;
}

static struct stack_verdict judge(const struct psample_sample *sample)
{
	struct stack_verdict verdict = { 0 };
	const struct psample_frame *frame = sample->frames;

	for (; sample->state != PSAMPLE_STATE_USER &&
	       frame < sample->frames + sample->depth && *frame->module == '[';
	     frame++)
		if (frame->function)
			judge_frame(&verdict, frame->function,
				    role_of(frame->function));
	return verdict;
}

static void choose_key(struct group *key, enum grouping grouping,
		       const struct psample_sample *sample,
		       const struct stack_verdict *verdict)
{
	int id = grouping == BY_THREAD ? sample->tid : sample->pid;
	const char *name = "";

	key->id = NO_ID;
	if (grouping == BY_FUNCTION)
		return;
	if (grouping == BY_CPU) {
		key->id = sample->cpu;
	} else if (grouping == BY_MODULE) {
		name = base_name(sample->frames->module);
	} else if (verdict->context) {
		key->id = verdict->context == IN_IRQ ? IRQ_ID : SOFTIRQ_ID;
		name = verdict->handler;
	} else if (grouping == BY_COMMAND || !id ||
		   !psample_task_exists((uint32_t)id)) {
		/* A script's short programs only show when added up. */
		name = sample->comm;
	} else {
		key->id = id;
	}
	psample_format(key->name, sizeof(key->name), "%s", name);
}

/* Only the walker knows where a function with no name starts. */
static struct row *find_row(struct tally *tally, uint32_t group,
			    const struct psample_frame *frame)
{
	const struct psample_profile *profile = tally->request->parts->profile;
	struct row key = { .group = group };
	uint64_t start = 0;

	if (!frame->function && *frame->module == '/' && profile->start_of)
		start = profile->start_of(profile->context,
					  psample_module_of(frame->module),
					  frame->address, 0);
	psample_format(key.module, sizeof(key.module), "%s",
		       base_name(frame->module));
	psample_format(key.function, sizeof(key.function),
		       start ? "%s+0x%llx" : "%s",
		       frame->function ? frame->function : key.module,
		       (unsigned long long)start);
	return psample_table_get(&tally->rows, &key);
}

static void add_to_rows(struct tally *tally, uint32_t group,
			const struct psample_sample *sample)
{
	unsigned depth = tally->request->totals ? sample->depth : 1;

	tally->nr_stacks++;
	for (unsigned i = 0; i < depth; i++) {
		struct row *row = find_row(tally, group, &sample->frames[i]);

		if (!row)
			return;
		if (!i)
			row->self += sample->weight;
		if (row->seen_in != tally->nr_stacks)
			row->total += sample->weight;
		row->seen_in = tally->nr_stacks;
	}
}

static void add_stack(void *context, const struct psample_sample *sample)
{
	struct stack_verdict verdict = judge(sample);
	struct tally *tally = context;
	struct group key = { 0 }, *group;
	uint32_t number;

	if (strcmp(sample->event, tally->event->name) || !sample->weight ||
	    (sample->state == PSAMPLE_STATE_IDLE && !verdict.context))
		return;
	choose_key(&key, tally->request->grouping, sample, &verdict);
	number = psample_table_add(&tally->groups, &key);
	group = psample_table_at(&tally->groups, number);
	if (!group)
		return;
	group->number = number;
	group->weight += sample->weight;
	psample_format(group->comm, sizeof(group->comm), "%s", sample->comm);
	tally->weight += sample->weight;
	add_to_rows(tally, number, sample);
}

static int compare_groups(const void *a, const void *b)
{
	return compare_numbers(((const struct group *)b)->weight,
			       ((const struct group *)a)->weight);
}

static int compare_rows(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	int order = compare_numbers(b->self, a->self);

	return order ? order : compare_numbers(b->total, a->total);
}

static uint64_t whole_of(const struct tally *tally)
{
	return psample_is_clock(tally->event) ? tally->request->interval_ns :
						tally->weight;
}

/* The columns that come before a group's first function. */
static void describe(char *text, size_t size, const struct tally *tally,
		     const struct group *group)
{
	enum grouping grouping = tally->request->grouping;
	const char *name = group->name;
	struct psample_task_stat stat;
	char id[12], share[8];

	psample_format(id, sizeof(id), "%d", group->id);
	if (group->id < 0)
		psample_format(id, sizeof(id), "%s",
			       group->id == IRQ_ID     ? "irq" :
			       group->id == SOFTIRQ_ID ? "softirq" :
			       grouping <= BY_THREAD   ? "ended" :
							 "");
	else if (grouping <= BY_THREAD)
		name = psample_read_stat((uint32_t)group->id, 0, &stat) ?
			       stat.comm :
			       group->comm;
	psample_format(text, size, "%s %7s %-17.17s",
		       format_share(share, group->weight, whole_of(tally)), id,
		       name);
}

static void print_group(struct page *page, const struct tally *tally,
			const struct group *group, unsigned lines)
{
	const struct row *row = tally->rows.array.items;
	char lead[40], share[8];

	describe(lead, sizeof(lead), tally, group);
	for (uint32_t i = 0; lines && i < tally->rows.array.count; i++, row++) {
		if (row->group != group->number)
			continue;
		print_on_page(page, "%32s %s %-26.*s %s", lead,
			      format_share(share, row->self, whole_of(tally)),
			      page->width ? 26 : -1, row->function,
			      row->module);
		lead[0] = '\0';
		lines--;
	}
}

/* Each group that fits has a line, and shares the spare ones by its weight. */
static void print_groups(struct page *page, const struct tally *tally,
			 const char *unit)
{
	static const char *const headings[] = {
		[BY_PROCESS] = "    pid command",
		[BY_THREAD] = "    tid command",
		[BY_COMMAND] = "        command",
		[BY_CPU] = "    cpu",
		[BY_MODULE] = "        module",
	};
	const struct group *groups = tally->groups.array.items;
	uint32_t count = tally->groups.array.count, spare;

	print_on_page(page, "%6s %-25s %6s %-26s module", unit,
		      headings[tally->request->grouping], unit, "function");
	spare = page->lines_left - PSAMPLE_MIN(count, page->lines_left / 2);
	for (uint32_t i = 0; i < count && page->lines_left; i++) {
		uint64_t more = spare * groups[i].weight / tally->weight;

		print_group(page, tally, &groups[i],
			    1 + (unsigned)PSAMPLE_MIN(
					more, count > 1 ? spare / 2 : spare));
	}
}

static void print_functions(struct page *page, const struct tally *tally)
{
	const struct row *row = tally->rows.array.items;
	char self[8], total[8];

	print_on_page(page, "  self  total  %-44s module", "function");
	for (uint32_t i = 0; i < tally->rows.array.count; i++, row++)
		print_on_page(page, "%s %s  %-44.*s %s",
			      format_share(self, row->self, whole_of(tally)),
			      format_share(total, row->total, whole_of(tally)),
			      page->width ? 44 : -1, row->function,
			      row->module);
}

void print_busiest(struct page *page, const struct table_request *request)
{
	struct tally tally = {
		.request = request,
		.event = &request->parts->pipeline.setup.events[request->event]
	};
	struct psample_memory memory = { 0 };

	psample_table_init(&tally.groups, &memory, sizeof(struct group),
			   offsetof(struct group, weight));
	psample_table_init(&tally.rows, &memory, sizeof(struct row),
			   offsetof(struct row, seen_in));
	psample_profile_walk(request->parts->profile, add_stack, &tally);
	psample_sort(tally.groups.array.items, tally.groups.array.count,
		     sizeof(struct group), compare_groups);
	psample_sort(tally.rows.array.items, tally.rows.array.count,
		     sizeof(struct row), compare_rows);
	if (request->grouping == BY_FUNCTION)
		print_functions(page, &tally);
	else
		print_groups(page, &tally,
			     psample_is_clock(tally.event) ? "cpu%" : "share");
	psample_table_free(&tally.groups);
	psample_table_free(&tally.rows);
}
