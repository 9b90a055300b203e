#include "stage.h"

void *psample_add_stage(struct psample_setup *setup, int rank,
			psample_take_fn *take, size_t size)
{
	struct psample_stage **link = &setup->stages;
	struct psample_stage *stage =
		(struct psample_stage *)psample_alloc(&setup->memory, size);

	if (!stage) {
		psample_no_memory(&setup->log);
		return NULL;
	}
	while (*link && (*link)->rank <= rank)
		link = &(*link)->next;
	stage->next = *link;
	stage->setup = setup;
	stage->take = take;
	stage->rank = rank;
	return *link = stage;
}

void psample_push(struct psample_stage *stage, struct psample_record *record)
{
	while (stage && stage->take(stage, record))
		stage = stage->next;
}

uint64_t psample_announce(struct psample_stage *stage,
			  enum psample_record_type type, uint64_t time)
{
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = type;
	record.time = time;
	psample_push(stage, &record);
	return record.count;
}
