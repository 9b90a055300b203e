/* Joins the processes into a tree, names them, and adds up their times. */
#include <fnmatch.h>

#include "cli/read/match.h"
#include "processes.h"

struct holder {
	uint64_t run;
	uint32_t pid;
	/* The key ends here. */
	struct process *process;
};

static const char *const interpreters[] = {
	"sh",	"ash",	   "bash",    "dash",  "hush",
	"mksh", "busybox", "python*", "perl*", "lua*",
};

/* Without this, every script that is run as "sh FILE" would be "sh". */
static const char *name_of(struct profile *profile,
			   const struct process *process)
{
	const char *const *args = process->args;

	for (size_t i = 0; args && args[1] && *args[1] != '-' &&
			   i < PSAMPLE_COUNT(interpreters);
	     i++)
		if (!fnmatch(interpreters[i], base_name(args[0]), 0))
			return profile_format(profile, "%s",
					      base_name(args[1]));
	return process->comm;
}

/* It starts at the name, which folders and an interpreter would push out. */
static const char *line_of(struct profile *profile,
			   const struct process *process)
{
	const char *const *arg = process->args;
	char line[2 * PSAMPLE_MAX_STRING];
	int length;

	if (!arg)
		return process->name;
	if (arg[1] && !strcmp(base_name(arg[1]), process->name))
		arg++;
	length = snprintf(line, sizeof(line), "%s",
			  strchr(*arg, ' ') ? *arg : base_name(*arg));
	while (*++arg)
		length += sprintf(line + length, " %s", *arg);
	return profile_format(profile, "%s%s", line,
			      process->flags & PROCESS_ARGS_CUT ? "..." : "");
}

static int compare_starts(const void *left, const void *right)
{
	const struct process *a = left, *b = right;

	if (a->run != b->run)
		return a->monotonic_start != b->monotonic_start ?
			       COMPARE(a->monotonic_start, b->monotonic_start) :
			       COMPARE(a->run, b->run);
	return a->start != b->start ? COMPARE(a->start, b->start) :
				      COMPARE(a->pid, b->pid);
}

static struct process **holder_of(struct psample_table *holders, uint64_t run,
				  uint32_t pid)
{
	struct holder key = { run, pid, NULL };

	return &((struct holder *)table_item(holders, &key))->process;
}

/* Pids are used again, so a parent is whoever had that pid at the time. */
static void find_parents(struct processes *processes)
{
	struct psample_table holders;

	TABLE_INIT(&holders, processes->profile, struct holder, pid);
	FOR_EACH(struct process, process, &processes->all)
		if (!process->start)
			*holder_of(&holders, process->run, process->pid) =
				process;
	FOR_EACH(struct process, process, &processes->all) {
		struct process *parent =
			*holder_of(&holders, process->run, process->ppid);

		if (parent && parent != process &&
		    parent->end >= process->start)
			process->parent = parent;
		*holder_of(&holders, process->run, process->pid) = process;
	}
	psample_table_free(&holders);
}

static void link_children(struct processes *processes)
{
	struct process *all = processes->all.array.items;

	FOR_EACH(struct process, process, &processes->all)
		process->first_child = process->next_sibling = NULL;
	for (uint32_t i = processes->all.array.count; i--;) {
		if (!all[i].parent)
			continue;
		all[i].next_sibling = all[i].parent->first_child;
		all[i].parent->first_child = &all[i];
	}
}

static void append(struct processes *processes, struct process *process)
{
	*(struct process **)profile_append(processes->profile, &processes->tree,
					   sizeof(struct process *)) = process;
}

/* Not by recursion, since a chain of forks may be of any length. */
static void list_descendants(struct processes *processes, struct process *root)
{
	for (struct process *at = root; at;) {
		at->depth = at->parent ? at->parent->depth + 1 : 0;
		append(processes, at);
		if (at->first_child) {
			at = at->first_child;
			continue;
		}
		while (at && !at->next_sibling)
			at = at->parent;
		at = at ? at->next_sibling : NULL;
	}
}

/* Whatever is in a loop of parents has no root, and so is left out. */
static void list_tree(struct processes *processes)
{
	link_children(processes);
	processes->tree.count = 0;
	FOR_EACH(struct process, process, &processes->all)
		if (!process->parent && process->wanted)
			list_descendants(processes, process);
	append(processes, NULL);
	processes->tree.count--;
}

static bool passes(const struct filter *filter, const struct process *process)
{
	return (!filter->pids || in_numbers(filter->pids, process->pid) > 0) &&
	       (!filter->comms || lists_name(filter->comms, process->comm) ||
		lists_name(filter->comms, process->name));
}

/* A process that passes brings its descendants. */
static void apply_filter(struct processes *processes)
{
	const struct profile *profile = processes->profile;

	FOR_EACH_PROCESS(process, processes)
		process->wanted =
			(process->parent && process->parent->wanted) ||
			passes(processes->filter, process);
	FOR_EACH_PROCESS(process, processes) {
		process->wanted &= process->start <= profile->to &&
				   process->end >= profile->from;
		if (process->parent &&
		    (!process->wanted || !process->parent->wanted))
			process->parent = NULL;
	}
}

static uint64_t time_alone(const struct process *process)
{
	uint64_t alone = 0, covered_to = process->start;

	for (const struct process *child = process->first_child; child;
	     child = child->next_sibling) {
		if (child->start > covered_to)
			alone += child->start - covered_to;
		covered_to = PSAMPLE_MAX(covered_to, child->end);
	}
	return alone +
	       (process->end > covered_to ? process->end - covered_to : 0);
}

static void add_up(struct processes *processes)
{
	struct process **tree = processes->tree.items;

	for (uint32_t i = processes->tree.count; i--;) {
		struct process *process = tree[i];

		process->alone_us = time_alone(process);
		process->cpu_with_children_us += process->cpu_us;
		if (process->parent)
			process->parent->cpu_with_children_us +=
				process->cpu_with_children_us;
	}
}

struct processes *settle_processes(struct profile *profile)
{
	struct processes *processes = (struct processes *)find_extension(
		profile, PSAMPLE_CHUNK_PROCESSES);

	if (!processes || processes->settled)
		return processes;
	processes->settled = true;
	/* Nothing is looked up by its key from here on. */
	psample_sort(processes->all.array.items, processes->all.array.count,
		     sizeof(struct process), compare_starts);
	FOR_EACH(struct process, process, &processes->all) {
		process->name = name_of(profile, process);
		process->line = line_of(profile, process);
		process->wanted = true;
	}
	find_parents(processes);
	list_tree(processes);
	apply_filter(processes);
	list_tree(processes);
	add_up(processes);
	find_chain(processes);
	return processes;
}
