/* Which code a process had mapped at a given time. When in doubt, none. */
#include "../kernel/proc.h"
#include "tracker.h"

const struct psample_mapping *
psample_code_at(struct psample_tracker *tracker,
		const struct psample_process *process,
		const struct psample_record *record, uint64_t pc)
{
	const struct psample_mapping *mapping =
		process ? psample_mapping_at(process->space, pc) : NULL;

	if (!mapping || mapping->since > record->time ||
	    (process->known_at < tracker->doubt_at &&
	     (mapping->module->swapped || mapping->since)))
		return NULL;
	psample_module_read(&tracker->modules, mapping->module, record->tid,
			    mapping->start, mapping->end);
	return mapping->module->since > record->time ? NULL : mapping;
}

uint64_t psample_address_in(const struct psample_mapping *mapping, uint64_t pc)
{
	const struct psample_module *module = mapping->module;
	uint64_t offset = pc - mapping->start + mapping->offset;

	if (module->elf)
		return psample_elf_address(module->elf, offset);
	return module->kind == PSAMPLE_KIND_UNREAD ? offset :
	       module->kind == PSAMPLE_KIND_LABEL  ? 0 :
						     pc;
}

/* Records tell a file by its build ID and /proc by its inode: two modules. */
static int psample_is_same_code(const struct psample_module *a,
				const struct psample_module *b)
{
	return a == b ||
	       (a->elf && b->elf && a->elf->file.inode == b->elf->file.inode &&
		a->elf->file.modified == b->elf->file.modified);
}

/* Adds the mapping of @record; from @since on, if @before had another there. */
static void psample_add_mapping(struct psample_tracker *tracker,
				const struct psample_record *record,
				const struct psample_space *before,
				uint64_t since)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);
	struct psample_setup *setup = tracker->stage.setup;
	const struct psample_mmap *mmap = &record->mmap;
	const struct psample_mapping *old =
		psample_space_above(before, mmap->start);
	struct psample_mapping mapping = { mmap->start, mmap->end, mmap->offset,
					   NULL, since };

	if (old && old->start >= mmap->end)
		old = NULL;
	if (!psample_memory_is_low(&setup->memory))
		mapping.module = psample_module_get(
			&tracker->modules, record->pid, mmap, record->time);
	if (!mapping.module) {
		/* Even so, it must hide what was there before. */
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
		mapping.module = tracker->unknown;
	}
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_RARE && (old || record->type != PSAMPLE_RECORD_MMAP) &&
	    mapping.module->kind == PSAMPLE_KIND_ANONYMOUS)
		psample_find_moved_text(&tracker->modules, record->pid, old,
					&mapping);
#endif
	/* The file may go before it is sampled; but /proc lists too many. */
	if (record->type == PSAMPLE_RECORD_MMAP ||
	    setup->scope != PSAMPLE_WHOLE_CPUS || old)
		psample_module_read(&tracker->modules, mapping.module,
				    record->tid, mmap->start, mmap->end);
	/* The kernel may put its own code in a hole of the loader's. */
	if (record->type == PSAMPLE_RECORD_MMAP &&
	    (!strcmp(mmap->path, "[vdso]") || !strcmp(mmap->path, "[sigpage]")))
		old = NULL;
	if (old && !psample_is_same_code(old->module, mapping.module)) {
		old->module->swapped = mapping.module->swapped = 1;
	} else if (old && since &&
		   old->start - old->offset == mmap->start - mmap->offset) {
		mapping.module = old->module;
		mapping.since = old->module->swapped ? since : old->since;
	}
	if (psample_space_add(&process->space, &setup->memory, &mapping)) {
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
		psample_space_drop(&process->space, &setup->memory);
	}
}

void psample_track_mmap(struct psample_tracker *tracker,
			const struct psample_record *record)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);

	/* It may undo what /proc said later, and the redoing may be lost. */
	process->known_at = PSAMPLE_MIN(process->known_at, record->time);
	psample_add_mapping(tracker, record, process->space, 0);
}

/* Through the thread, since a leader that has exited shows no mappings. */
unsigned psample_read_maps(struct psample_tracker *tracker,
			   const struct psample_record *record, int at_rest)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);
	struct psample_memory *memory = &tracker->stage.setup->memory;
	struct psample_space *before = psample_space_share(process->space);
	int in_doubt = at_rest || process->known_at < tracker->doubt_at;
	struct psample_record found = *record;
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	struct psample_lines lines;
	unsigned count = 0;
	char *line;

	/* If the process has gone, only a certain loss is worth its names. */
	if (process->known_at < tracker->lost_at)
		psample_space_drop(&process->space, memory);
	found.time = process->read_at = psample_now(PSAMPLE_MONOTONIC);
	psample_lines_open(&lines, psample_open_task_file(record->pid,
							  record->tid, "maps"));
	while ((line = psample_next_line(&lines))) {
		if (!psample_parse_mmap(line, &found.mmap) ||
		    (!in_doubt && psample_mapping_at(before, found.mmap.start)))
			continue;
		if (!count++ && in_doubt)
			psample_space_drop(&process->space, memory);
		/* The line may be later than the reading's start. */
		psample_add_mapping(tracker, &found, before,
				    at_rest ? 0 :
					      psample_now(PSAMPLE_MONOTONIC));
	}
	/* What is kept of one that has gone stays in doubt. */
	if (count || !process->space)
		process->known_at = found.time;
	psample_lines_close(&lines);
	psample_space_drop(&before, memory);
	process->read_cost =
		(uint32_t)(psample_now(PSAMPLE_THREAD_TIME) - began);
	return count;
}
