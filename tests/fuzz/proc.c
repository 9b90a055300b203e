/*
 * A task's "stat" and "maps", CPU lists and event names.
 *
 * Seeds: make test T=unit/proc
 * Options: -max_len=512
 */
#include "lib/kernel/proc.h"
#include "lib/kernel/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	const char *list = text;
	struct psample_log log = { .words = psample_words };
	struct psample_task_stat stat;
	struct psample_event event;
	struct psample_mmap mmap;

	if (psample_parse_stat(text, &stat) && strlen(stat.comm) > 15)
		abort();
	for (int cpu = -1, i = 0; i < 10; i++) {
		int next = psample_next_cpu(text, cpu);

		if (next >= PSAMPLE_MAX_CPUS || (next >= 0 && next <= cpu))
			abort();
		cpu = PSAMPLE_MAX(next, cpu);
	}
	if (!psample_event_parse(&event, &list, &log) && event.precise_ip > 3)
		abort();
	if (psample_parse_mmap(text, &mmap) && strlen(mmap.path) > size)
		abort();
	free(text);
	return 0;
}
