/* The numbers in a task's "stat", which follow its name and its state. */
#include "../base/format.h"
#include "proc.h"

int psample_parse_stat_numbers(const char *at, struct psample_task_stat *stat)
{
	unsigned field;

	for (field = 4; field <= 17 && *at == ' '; field++) {
		uint64_t value;

		at += at[1] == '-' ? 2 : 1;
		value = psample_parse(&at, 10);
		if (field == 4)
			stat->ppid = (uint32_t)value;
		else if (field == 9)
			stat->flags = (uint32_t)value;
		else if (field == 14 || field == 16)
			stat->user_ms += value * PSAMPLE_MS_PER_TICK;
		else if (field == 15 || field == 17)
			stat->system_ms += value * PSAMPLE_MS_PER_TICK;
	}
	return field > 17;
}
