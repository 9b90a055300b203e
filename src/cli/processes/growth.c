/* Whose resident size grew, and how fast. */
#include "processes.h"

enum {
	/* Over less, one page would make a large rate. */
	SHORTEST_MS = 500,
	MS_PER_MINUTE = 60000
};

struct growth growth_of(const struct process *process)
{
	const struct rss_reading *first = process->readings.items, *last;
	struct growth growth = { 0 };
	int64_t ms;

	if (process->readings.count < 2)
		return growth;
	last = first + process->readings.count - 1;
	ms = (int64_t)(last->time - first->time) / 1000;
	if (ms < SHORTEST_MS)
		return growth;
	growth.steps = process->readings.count - 1;
	growth.kib = (int64_t)last->kib - (int64_t)first->kib;
	growth.kib_per_minute = growth.kib * MS_PER_MINUTE / ms;
	for (; first < last; first++)
		growth.rises += first[1].kib > first->kib;
	return growth;
}

static int compare_growths(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;
	int64_t a_kib = growth_of(a).kib, b_kib = growth_of(b).kib;

	return a_kib != b_kib ? COMPARE(b_kib, a_kib) : COMPARE(a->pid, b->pid);
}

void list_growing(struct processes *processes, struct psample_array *list)
{
	FOR_EACH_PROCESS(process, processes)
		if (growth_of(process).kib > 0)
			*(struct process **)profile_append(
				processes->profile, list,
				sizeof(struct process *)) = process;
	psample_sort(list->items, list->count, sizeof(struct process *),
		     compare_growths);
}
