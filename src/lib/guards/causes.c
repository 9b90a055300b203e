/* A cause of missing samples is only named on evidence. */
#include "../kernel/proc.h"
#include "guards.h"

enum {
	PSAMPLE_PF_EXITING = 4,
	PSAMPLE_MAX_LOOKS = 64 /* at processes that have exited, in a slice */
};

struct psample_causes {
	struct psample_stage stage;
	const struct psample_books *books;
	uint64_t exits;
	unsigned looks;
	int saw_setuid;
};

/* A setuid program sheds its events, which tell of that as of an exit. */
static int psample_outlives_its_events(uint32_t pid)
{
	struct psample_task_stat stat;

	return psample_task_exists(pid) && psample_read_stat(pid, pid, &stat) &&
	       !(stat.flags & PSAMPLE_PF_EXITING);
}

static int psample_causes_take(struct psample_stage *stage,
			       struct psample_record *record)
{
	struct psample_causes *causes = (struct psample_causes *)stage;

	if (record->type == PSAMPLE_RECORD_SLICE)
		causes->looks = 0;
	if (record->type != PSAMPLE_RECORD_EXIT)
		return 1;
	causes->exits++;
	if (record->pid == record->tid && causes->looks++ < PSAMPLE_MAX_LOOKS)
		causes->saw_setuid |= psample_outlives_its_events(record->pid);
	return 1;
}

/* Each task leaves up to a period unsampled, on each CPU. */
static unsigned psample_name_cause(void *explainer, uint64_t missing)
{
	const struct psample_causes *causes =
		(const struct psample_causes *)explainer;
	const struct psample_setup *setup = causes->stage.setup;

	if (causes->exits * setup->nr_cpus >= missing &&
	    causes->books->lost < missing / 2)
		return PSAMPLE_DIAG_SHORT_TASKS;
	/* A clock that has just replaced a silent PMU has not run either. */
	if (causes->saw_setuid ||
	    (setup->on_exec && !causes->books->ledgers->counter.enabled_ns &&
	     !setup->log.said[PSAMPLE_DIAG_PMU_SILENT]))
		return PSAMPLE_DIAG_SETUID;
	return PSAMPLE_DIAG_UNSAMPLED;
}

void psample_guard_causes(struct psample_books *books)
{
	struct psample_causes *causes =
		(struct psample_causes *)psample_add_stage(books->stage.setup,
							   PSAMPLE_AT_BOOKS + 1,
							   psample_causes_take,
							   sizeof(*causes));

	if (causes) {
		causes->books = books;
		books->explain = psample_name_cause;
		books->explainer = causes;
	}
}
