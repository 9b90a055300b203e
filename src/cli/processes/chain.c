/*
 * The chain that the whole waited for. Going back from a process's end, it
 * waited for the child that ended last; before that child's start, for the one
 * that ended last before then; and so on.
 */
#include "processes.h"

enum {
	INIT_PID = 1,
	/* The stages of a pipeline end about this close to each other. */
	TOGETHER_US = 20000
};

static int compare_ends(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;

	return a->end != b->end ? COMPARE(b->end, a->end) :
				  COMPARE(b->start, a->start);
}

/*
 * Of the children that outlive the recording, only the youngest may be one that
 * its parent waits for; and init's youngest is mostly a getty.
 */
static bool may_be_waited_for(const struct process *child)
{
	const struct process *parent = child->parent;

	if (has_ended(child))
		return true;
	return !has_ended(parent) && !child->next_sibling &&
	       !(child->flags & PROCESS_OLDER) &&
	       (parent->pid != INIT_PID || child->first_child);
}

/* In "sleep 2 | cat", cat ends last, but only because sleep has ended. */
static bool holds_up(const struct process *earlier, const struct process *later)
{
	uint64_t cpu_us = later->cpu_with_children_us;

	return earlier->start <= later->start &&
	       later->end - earlier->end <
		       PSAMPLE_MIN(lifetime_of(later) / 4, TOGETHER_US) &&
	       (earlier->cpu_with_children_us > cpu_us ||
		cpu_us < lifetime_of(later) / 10);
}

/* @children are in the order of compare_ends(). */
static void follow_children(struct process *parent, struct process **children,
			    uint32_t count)
{
	uint64_t before = parent->end, covered = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct process *child = children[i];

		if (child->end > before)
			continue;
		while (i + 1 < count && holds_up(children[i + 1], child))
			child = children[++i];
		child->waited_for = true;
		covered += lifetime_of(child);
		before = child->start;
	}
	parent->delay_us =
		lifetime_of(parent) - PSAMPLE_MIN(covered, lifetime_of(parent));
}

/* Without a COMMAND, the whole is whatever was there when recording began. */
static bool starts_chain(const struct process *process, bool has_command)
{
	if (has_command)
		return process->flags & PROCESS_IS_COMMAND;
	if (process->flags & PROCESS_KERNEL_THREAD)
		return false;
	return !process->parent || process->flags & PROCESS_OLDER;
}

/* One that only sits there, like init or an idle shell, delays nobody. */
static bool is_bystander(const struct process *process)
{
	if (has_ended(process) || process->flags & PROCESS_IS_COMMAND)
		return false;
	return !process->parent || process->flags & PROCESS_OLDER ||
	       process->first_child || process->parent->flags & PROCESS_OLDER;
}

void find_chain(struct processes *processes)
{
	struct profile *profile = processes->profile;
	struct process **children = profile_alloc(
		profile, processes->tree.count + 1, sizeof(struct process *));
	bool has_command = false;

	FOR_EACH_PROCESS(process, processes)
		has_command |= process->flags & PROCESS_IS_COMMAND;
	FOR_EACH_PROCESS(process, processes) {
		uint32_t count = 0;

		if (!process->waited_for && !starts_chain(process, has_command))
			continue;
		for (struct process *child = process->first_child; child;
		     child = child->next_sibling)
			if (may_be_waited_for(child))
				children[count++] = child;
		psample_sort(children, count, sizeof(struct process *),
			     compare_ends);
		follow_children(process, children, count);
		if (is_bystander(process))
			process->delay_us = 0;
		process->waited_for |= count || process->delay_us;
	}
	psample_free(&profile->memory, children);
}
