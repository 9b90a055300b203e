/* report --processes as text: the longest delays, who grew, and the tree. */
#include "cli/views/views.h"
#include "folds.h"

enum {
	LISTED_DELAYS = 6,
	LISTED_GROWTHS = 5,
	LISTED_ANCESTORS = 3,
	MAX_INDENT = 24,
	TREE_FIGURES_WIDTH = 50
};

static void print_heading(struct output *out, const char *title,
			  const char *columns)
{
	print(out, "\n");
	print_line(out, "%s", title);
	print_colour(out, BOLD);
	print_last(out, columns, 0);
}

static const char *label_of(struct profile *profile, const struct fold *fold)
{
	const char *text = fold->lines_differ ? fold->name : fold->first->line;

	if (fold->count == 1)
		return text;
	/* The count must not be cut off. */
	return profile_format(profile, "%s, %u times",
			      strlen(text) > 16 ? fold->name : text,
			      fold->count);
}

static int compare_delays(const void *left, const void *right)
{
	const struct fold *a = *(const struct fold *const *)left;
	const struct fold *b = *(const struct fold *const *)right;

	return a->delay_us != b->delay_us ? COMPARE(b->delay_us, a->delay_us) :
					    COMPARE(a, b);
}

static void print_delay(const struct view *view,
			const struct psample_table *folds,
			const struct fold *fold)
{
	const char *label = label_of(view->profile, fold);
	const char *text = profile_format(view->profile, "%.32s%s", label,
					  strlen(label) > 32 ? ".." : "");

	print(view->out, "%8s %8s  ", seconds(fold->delay_us).text,
	      seconds(fold->first->start).text);
	for (int i = 0; i < LISTED_ANCESTORS && fold->parent; i++) {
		fold = psample_table_at(folds, fold->parent);
		text = profile_format(view->profile, "%s < %s", text,
				      fold->name);
	}
	print_last(view->out, text, 19);
}

static void print_delays(const struct view *view,
			 const struct psample_table *folds)
{
	const struct fold **sorted =
		sort_folds(view->profile, folds, compare_delays);

	for (int i = 0; i < LISTED_DELAYS && sorted[i] &&
			sorted[i]->delay_us > sorted[0]->delay_us / 100;
	     i++) {
		if (!i)
			print_heading(
				view->out, "What the whole waited for longest:",
				" Seconds    Start  Command < its parents");
		print_delay(view, folds, sorted[i]);
	}
	psample_free(&view->profile->memory, sorted);
}

static void print_growth(struct output *out, const struct process *process)
{
	const struct rss_reading *readings = process->readings.items;
	struct growth growth = growth_of(process);

	print(out, "%8lld %9lld %9llu %4u of %-4u %7u  ", (long long)growth.kib,
	      (long long)growth.kib_per_minute, ULL(readings[growth.steps].kib),
	      growth.rises, growth.steps, process->pid);
	print_last(out, process->line, 51);
}

static void print_growths(const struct view *view, struct processes *processes)
{
	struct psample_array list = { 0 };
	uint32_t count;

	list_growing(processes, &list);
	count = view->rows ? PSAMPLE_MIN(list.count, LISTED_GROWTHS) :
			     list.count;
	if (count)
		print_heading(
			view->out, "Whose resident memory grew:",
			"     KiB  a minute   Now KiB Slices it rose   PID  Command");
	for (uint32_t i = 0; i < count; i++)
		print_growth(view->out, ((struct process **)list.items)[i]);
	if (count < list.count)
		print_line(view->out, "%u more; --rows 0 shows them",
			   list.count - count);
	psample_array_free(&view->profile->memory, &list);
}

static void print_fold(const struct view *view, const struct fold *fold)
{
	unsigned indent = PSAMPLE_MIN(fold->first->depth, MAX_INDENT);
	struct output *out = view->out;

	print(out, "%7s %7s%c %7s %7s %7s %7s %c %*s",
	      fold->first->flags & PROCESS_OLDER ?
		      "before" :
		      seconds(fold->first->start).text,
	      seconds(fold->wall_us).text, fold->still_runs ? '+' : ' ',
	      seconds(fold->alone_us).text,
	      seconds(fold->cpu_with_children_us).text,
	      seconds(fold->cpu_us).text,
	      fold->peak_kib ? decimal(fold->peak_kib).text : "-",
	      fold->waited_for ? '*' : ' ', (int)indent, "");
	print_last(out, label_of(view->profile, fold),
		   TREE_FIGURES_WIDTH + 1 + indent);
}

static void print_tree(const struct view *view,
		       const struct psample_table *folds)
{
	uint64_t least = rank_to_pass(view->profile, folds, view->rows);
	uint32_t idle = 0, small = 0;

	least = PSAMPLE_MAX(least,
			    view->profile->elapsed / 100000 * view->limit);
	print_heading(
		view->out,
		"In seconds; Own leaves out the children, + still ran, * was waited for:",
		"  Start    Wall      Own     CPU Own CPU Max KiB   Command");
	for (const struct fold *fold = first_fold(folds); fold;
	     fold = next_fold(folds, fold)) {
		if (fold->rank > least)
			print_fold(view, fold);
		else
			*(fold->rank ? &small : &idle) += fold->count;
	}
	if (small)
		print_line(view->out, "%u smaller processes; %s 0 shows them",
			   small, view->limit ? "--percent-limit" : "--rows");
	if (idle)
		print_line(view->out, "%u older processes did not run", idle);
}

void show_processes_text(struct extension *self, const struct view *view)
{
	struct processes *processes = settle_processes(view->profile);
	struct psample_table folds;
	uint32_t started = 0;
	bool estimated = false;

	(void)self;
	FOR_EACH_PROCESS(process, processes) {
		started += !(process->flags & PROCESS_OLDER);
		estimated |= process->flags & PROCESS_CPU_ESTIMATED;
	}
	print_line(view->out, "%u processes, of which %u started in the run%s",
		   processes->tree.count, started,
		   estimated ? "; their CPU time is estimated from samples" :
			       "");
	fold_processes(&folds, processes);
	print_delays(view, &folds);
	print_growths(view, processes);
	print_tree(view, &folds);
	psample_table_free(&folds);
}
