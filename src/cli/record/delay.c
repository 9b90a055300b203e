/*
 * -D. No record tells of the processes that are born during the delay, so they
 * become targets: their code is then known, and their earlier time is not due.
 */
#include "lib/kernel/proc.h"
#include "record.h"

/* Returns whether it found any. Those that are @known have no events. */
static bool add_children(struct psample_setup *setup,
			 struct psample_table *known)
{
	uint32_t before = setup->targets.count, pid;
	struct psample_task_stat stat;
	struct psample_folder processes;

	psample_folder_open(&processes, 0);
	while ((pid = psample_folder_next(&processes)))
		if (!psample_table_find(known, &pid) &&
		    psample_read_stat(pid, 0, &stat) &&
		    psample_is_target(setup, stat.ppid) &&
		    !psample_is_target(setup, pid))
			psample_array_append(&setup->memory, &setup->targets,
					     &pid, sizeof(pid), 1);
	return setup->targets.count > before;
}

void follow_through_delay(struct run *run, struct psample_setup *setup)
{
	struct psample_table known;
	struct psample_folder processes;
	uint32_t pid;

	psample_table_init(&known, &setup->memory, sizeof(pid), sizeof(pid));
	if (run->config.pids != run->own_target &&
	    !psample_folder_open(&processes, 0))
		while ((pid = psample_folder_next(&processes)))
			psample_table_add(&known, &pid);
	wait_out_delay(run);
	/* Once pids have wrapped, a child comes before its parent. */
	while (setup->scope == PSAMPLE_PROCESSES && add_children(setup, &known))
		;
	psample_table_free(&known);
}
