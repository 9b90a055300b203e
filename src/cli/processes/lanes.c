/* The boot chart: a lane for each row of the tree, and then resident sizes. */
#include "cli/chart/chart.h"
#include "folds.h"

enum {
	MAX_FOLDS = 400,
	/* For the processes of one fold that run at the same time. */
	MAX_LANES_OF_FOLD = 64,
	MAX_CURVES = 12,
	MAX_INDENT = 8
};

static int compare_members(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;

	return a->fold != b->fold ? COMPARE(a->fold, b->fold) : COMPARE(a, b);
}

static struct bar bar_of(struct profile *profile, const struct process *process)
{
	const char *detail = profile_format(
		profile, "pid %u, %s s%s\nCPU %s s, with its children %s s",
		process->pid, seconds(lifetime_of(process)).text,
		has_ended(process) ? "" : " and still running",
		seconds(process->cpu_us).text,
		seconds(process->cpu_with_children_us).text);

	return (struct bar){ process->monotonic_start + process->start,
			     process->monotonic_start + process->end,
			     process->line, detail,
			     .paint = process->waited_for ? PAINT_CRITICAL :
							    PAINT_PROCESS };
}

/* Each member takes the first of the fold's lanes that is free at its start. */
static void draw_fold(struct chart *chart, const struct fold *fold,
		      struct process *const *members)
{
	struct lane lane = { .process = "processes" };
	uint32_t first = chart->lanes.count + 1, count = 0;
	uint64_t busy_until[MAX_LANES_OF_FOLD] = { 0 };

	lane.name =
		profile_format(chart->profile, "%*s%s",
			       (int)PSAMPLE_MIN(fold->first->depth, MAX_INDENT),
			       "", fold->name);
	for (uint32_t i = 0; i < fold->count; i++) {
		uint32_t free = 0;

		while (free < count && busy_until[free] > members[i]->start)
			free++;
		if (free == MAX_LANES_OF_FOLD)
			continue;
		if (free == count)
			count = add_lane(chart, lane) - first + 1;
		busy_until[free] = members[i]->end;
		add_bar(chart, first + free,
			bar_of(chart->profile, members[i]));
	}
}

static void draw_tree(struct chart *chart, struct processes *processes)
{
	struct profile *profile = chart->profile;
	uint32_t count = processes->tree.count, *starts;
	struct process **members =
		profile_alloc(profile, count + 1, sizeof(struct process *));
	struct psample_table folds;
	uint64_t least;

	fold_processes(&folds, processes);
	least = rank_to_pass(profile, &folds, chart->detailed ? 0 : MAX_FOLDS);
	memcpy(members, processes->tree.items,
	       count * sizeof(struct process *));
	psample_sort(members, count, sizeof(struct process *), compare_members);
	starts = profile_alloc(profile, folds.array.count + 1, sizeof(*starts));
	for (uint32_t i = count; i--;)
		starts[members[i]->fold] = i;
	for (const struct fold *fold = first_fold(&folds); fold;
	     fold = next_fold(&folds, fold))
		if (fold->rank > least)
			draw_fold(chart, fold,
				  members + starts[fold->first->fold]);
	psample_free(&profile->memory, starts);
	psample_free(&profile->memory, members);
	psample_table_free(&folds);
}

static void draw_curve(struct chart *chart, const struct process *process)
{
	uint32_t lane = add_lane(
		chart, (struct lane){ .pid = process->pid,
				      .process = process->comm,
				      .unit = "KiB",
				      .name = profile_format(
					      chart->profile, "%s (%u) memory",
					      process->name, process->pid) });

	FOR_EACH_IN(const struct rss_reading, reading, &process->readings)
		add_point(chart, lane,
			  (struct point){ process->monotonic_start +
						  reading->time,
					  reading->kib });
}

/* Those that grew come first; a picture has room for only a few. */
static void draw_memory(struct chart *chart, struct processes *processes)
{
	uint32_t room = chart->detailed ? UINT32_MAX : MAX_CURVES;
	struct psample_array growing = { 0 };

	list_growing(processes, &growing);
	for (uint32_t i = 0; i < growing.count && room; i++, room--)
		draw_curve(chart, ((struct process **)growing.items)[i]);
	FOR_EACH_PROCESS(process, processes)
		if (room && process->readings.count > 1 &&
		    growth_of(process).kib <= 0 &&
		    (chart->detailed || process->cpu_us)) {
			draw_curve(chart, process);
			room--;
		}
	psample_array_free(&chart->profile->memory, &growing);
}

void draw_processes(struct extension *self, struct chart *chart)
{
	struct processes *processes = settle_processes(chart->profile);

	(void)self;
	if (!processes->tree.count)
		return;
	draw_tree(chart, processes);
	draw_memory(chart, processes);
}
