/*
 * --short-tasks. A task's own event starts a fresh period, so one that ends
 * sooner is never sampled. A CPU's event runs on, whoever has the CPU.
 */
#include "record.h"

struct member {
	uint32_t pid;
	unsigned slices_since_exit; /* 1 + those since its leader's, or 0 */
};

struct family {
	struct psample_stage stage;
	struct psample_table members;
	bool before_exec; /* COMMAND is still our own code */
	/* On each CPU, the member that is exiting there and loses its IDs. */
	struct {
		uint32_t pid, tid;
	} exiting[];
};

static void add_member(struct family *family, uint32_t pid)
{
	struct member *member = psample_table_get(&family->members, &pid);

	if (member)
		member->slices_since_exit = 0;
	else
		psample_tell(&family->stage.setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
}

/* A leader's threads may live on, and its last records may still be queued. */
static void forget_the_dead(struct family *family)
{
	for (uint32_t id = family->members.array.count; id; id--) {
		struct member *member = psample_table_at(&family->members, id);

		if (member->slices_since_exit &&
		    !psample_task_exists(member->pid) &&
		    ++member->slices_since_exit > 2)
			psample_table_remove(&family->members, id);
	}
}

/* A stranger's child may be given the pid of a member that has gone. */
static void note_new_process(struct family *family,
			     const struct psample_record *fork)
{
	uint32_t id = psample_table_find(&family->members, &fork->pid);

	if (psample_table_find(&family->members, &fork->parent_pid))
		add_member(family, fork->pid);
	else if (id)
		psample_table_remove(&family->members, id);
}

static bool is_ours(struct family *family, struct psample_record *record)
{
	bool is_sample = record->type == PSAMPLE_RECORD_SAMPLE;
	struct member *member;

	if (record->type == PSAMPLE_RECORD_FORK && record->pid == record->tid)
		note_new_process(family, record);
	if (is_sample && record->pid == UINT32_MAX) {
		record->pid = family->exiting[record->cpu].pid;
		record->tid = family->exiting[record->cpu].tid;
	}
	member = psample_table_lookup(&family->members, &record->pid);
	if (record->type == PSAMPLE_RECORD_EXIT) {
		family->exiting[record->cpu].pid = member ? record->pid : 0;
		family->exiting[record->cpu].tid = record->tid;
		if (member && record->pid == record->tid)
			member->slices_since_exit = 1;
	}
	if (member && record->type == PSAMPLE_RECORD_COMM)
		family->before_exec = false;
	return member && !family->before_exec;
}

static void add_targets(struct family *family)
{
	const struct psample_array *targets = &family->stage.setup->targets;

	for (uint32_t i = 0; i < targets->count; i++)
		add_member(family, ((const uint32_t *)targets->items)[i]);
}

static int take(struct psample_stage *stage, struct psample_record *record)
{
	struct family *family = (struct family *)stage;

	if (record->type <= PSAMPLE_RECORD_SWITCH)
		return is_ours(family, record);
	if (record->type == PSAMPLE_RECORD_START)
		add_targets(family);
	if (record->type == PSAMPLE_RECORD_SLICE)
		forget_the_dead(family);
	if (record->type == PSAMPLE_RECORD_CLOSE)
		psample_table_free(&family->members);
	return 1;
}

void add_family_filter(struct psample_parts *parts)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	const uint32_t *targets = setup->targets.items;
	struct family *family = psample_add_stage(
		setup, PSAMPLE_BEFORE_BOOKS, take,
		sizeof(*family) + setup->nr_cpus * sizeof(*family->exiting));

	if (!family)
		return;
	psample_table_init(&family->members, &setup->memory,
			   sizeof(struct member), sizeof(uint32_t));
	family->before_exec = setup->on_exec;
	for (uint32_t i = 0; i < setup->targets.count; i++)
		if (!psample_task_exists(targets[i]))
			psample_say(&setup->log, -ESRCH, PSAMPLE_DIAG_NO_TARGET,
				    "process", targets[i], 0);
}
