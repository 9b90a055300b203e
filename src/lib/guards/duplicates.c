/*
 * A thread that was born while we attached may have its own event and an
 * inherited one. Only the first to be heard from counts.
 */
#include "guards.h"

enum {
	/* Starting afresh costs a thread at most one sample. */
	PSAMPLE_MAX_FIRST_IDS = 16384
};

struct psample_first_id {
	uint32_t tid;
	uint16_t cpu, event;
	uint64_t id;
};

struct psample_duplicates {
	struct psample_stage stage;
	const struct psample_perf *perf;
	struct psample_table first_ids;
};

/* The new thread's ID may have been another's. */
static void psample_forget_first_ids(struct psample_duplicates *duplicates,
				     uint32_t tid)
{
	const struct psample_setup *setup = duplicates->stage.setup;
	struct psample_first_id key = { tid, 0, 0, 0 }, *first;

	for (key.cpu = 0; key.cpu < setup->nr_cpus; key.cpu++) {
		for (key.event = 0; key.event <= PSAMPLE_TRACKING;
		     key.event++) {
			first = (struct psample_first_id *)psample_table_lookup(
				&duplicates->first_ids, &key);
			if (first)
				first->id = 0;
		}
	}
}

static int psample_duplicates_take(struct psample_stage *stage,
				   struct psample_record *record)
{
	struct psample_duplicates *duplicates =
		(struct psample_duplicates *)stage;
	struct psample_table *ids = &duplicates->first_ids;
	struct psample_first_id key = { record->writer, (uint16_t)record->cpu,
					(uint16_t)record->event, 0 },
				*first;

	if (record->type == PSAMPLE_RECORD_CLOSE ||
	    ids->array.count >= PSAMPLE_MAX_FIRST_IDS)
		psample_table_free(ids);
	if (!duplicates->perf->raced || record->type > PSAMPLE_RECORD_SWITCH)
		return 1;
	first = (struct psample_first_id *)psample_table_get(ids, &key);
	if (first && !first->id)
		first->id = record->id;
	if (first && first->id != record->id) {
		if (record->type != PSAMPLE_RECORD_SAMPLE)
			return 0;
		/* The counters have it twice too, so the books must see it. */
		record->type = PSAMPLE_RECORD_DUPLICATE;
	} else if (record->type == PSAMPLE_RECORD_FORK) {
		psample_forget_first_ids(duplicates, record->tid);
	}
	return 1;
}

void psample_guard_duplicates(struct psample_perf *perf)
{
	struct psample_duplicates *duplicates =
		(struct psample_duplicates *)psample_add_stage(
			perf->setup, PSAMPLE_BEFORE_BOOKS,
			psample_duplicates_take, sizeof(*duplicates));

	if (!duplicates)
		return;
	duplicates->perf = perf;
	psample_table_init(&duplicates->first_ids, &perf->setup->memory,
			   sizeof(struct psample_first_id),
			   offsetof(struct psample_first_id, id));
	perf->may_race = 1;
}
