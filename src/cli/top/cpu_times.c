#include "cpu_times.h"

#include "lib/base/format.h"
#include "lib/kernel/proc.h"

/* user, nice, system, idle, iowait, irq, softirq */
static const uint8_t mode_of_column[] = { CPU_USER,   CPU_USER, CPU_KERNEL,
					  CPU_IDLE,   CPU_IDLE, CPU_IRQ,
					  CPU_SOFTIRQ };

static void advance_cpu(uint32_t *times, const char *columns, uint32_t *spent)
{
	uint32_t now[NR_CPU_MODES] = { 0 };

	for (size_t i = 0; i < sizeof(mode_of_column); i++)
		now[mode_of_column[i]] += (uint32_t)psample_parse(&columns, 10);
	/* The kernel lets idle time step back. */
	for (unsigned mode = 0; spent && mode < NR_CPU_MODES; mode++)
		spent[mode] = (uint32_t)PSAMPLE_MAX(
			(int32_t)(now[mode] - times[mode]), 0);
	memcpy(times, now, sizeof(now));
}

bool advance_cpu_times(struct cpu_times *times, const char *cpus,
		       struct cpu_times *spent)
{
	struct psample_lines lines;
	const char *at;

	if (spent)
		memset(spent, 0, sizeof(*spent));
	if (psample_lines_open(&lines, psample_open_file("/proc/stat", NULL)))
		return false;
	psample_next_line(&lines); /* the sum of all */
	while ((at = psample_next_line(&lines)) && !strncmp(at, "cpu", 3)) {
		int cpu;

		at += 3;
		cpu = (int)psample_parse(&at, 10);
		if (cpu < MAX_TIMED_CPUS &&
		    (!cpus || psample_next_cpu(cpus, cpu - 1) == cpu))
			advance_cpu(times->ticks[cpu], at,
				    spent ? spent->ticks[cpu] : NULL);
	}
	psample_lines_close(&lines);
	return true;
}
