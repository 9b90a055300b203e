/* A cause of missing samples is only named on evidence. */
#include "../kernel/proc.h"
#include "books.h"

enum {
	PSAMPLE_PF_EXITING = 4,
	PSAMPLE_MAX_LOOKS = 64 /* at processes that have exited, in a slice */
};

void psample_note_exit(struct psample_books *books,
		       const struct psample_record *record)
{
	uint32_t pid = record->pid;
	struct psample_task_stat stat;

	books->exits++;
	/* A setuid program sheds its events, which tell of it as of an exit. */
	if (books->stage.setup->scope != PSAMPLE_SELF && pid == record->tid &&
	    books->looks++ < PSAMPLE_MAX_LOOKS && psample_task_exists(pid) &&
	    psample_read_stat(pid, pid, &stat))
		books->saw_setuid |= !(stat.flags & PSAMPLE_PF_EXITING);
}

unsigned psample_name_cause(const struct psample_books *books, uint64_t missing)
{
	const struct psample_setup *setup = books->stage.setup;

#ifndef PSAMPLE_IN_HEADER
	if (books->explain)
		return books->explain(missing);
#endif
	if (setup->cpu_wide)
		return PSAMPLE_DIAG_UNSAMPLED;
	/* Each task leaves up to a period unsampled, on each CPU. */
	if (books->exits * setup->nr_cpus >= missing &&
	    books->lost < missing / 2)
		return PSAMPLE_DIAG_SHORT_TASKS;
	/* A clock that has just replaced a silent PMU has not run either. */
	if (books->saw_setuid ||
	    (setup->on_exec && !books->ledgers->counter.enabled_ns &&
	     !setup->log.said[PSAMPLE_DIAG_PMU_SILENT]))
		return PSAMPLE_DIAG_SETUID;
	return PSAMPLE_DIAG_UNSAMPLED;
}
