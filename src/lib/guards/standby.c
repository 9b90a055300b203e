/* A PMU whose interrupt is not wired up opens, and may even count. */
#include "guards.h"

enum {
	PSAMPLE_SILENCE_MS = 200, /* on a CPU, before its PMU is given up on */
	PSAMPLE_ENOUGH_EVENTS = 100000
};

struct psample_standby {
	struct psample_stage stage;
	struct psample_perf *perf;
	struct psample_books *books;
	unsigned index; /* the clock's as an event; 0 once it took over */
	uint64_t forks;
};

static int psample_pmu_is_silent(const struct psample_standby *standby, int cpu)
{
	const struct psample_setup *setup = standby->stage.setup;
	const struct psample_event *event = setup->events;
	struct psample_source *source = &standby->perf->source;
	uint64_t enough = event->period ? event->period :
					  (uint64_t)PSAMPLE_ENOUGH_EVENTS;
	struct psample_counter counter;

	if (standby->books->cpus[cpu].accounts->sampled || standby->books->lost)
		return 0;
	counter = source->read(source, 0, cpu);
	if (counter.running_ns < PSAMPLE_SILENCE_MS * PSAMPLE_MILLISECOND)
		return 0;
	/* Each task starts a period of its own. */
	if (counter.value)
		return counter.value / 2 >
		       enough * (standby->perf->descriptors.array.count +
				 standby->forks);
	/* Whatever runs takes cycles and instructions, but a CPU may idle. */
	return event->type == PSAMPLE_PERF_TYPE_HARDWARE &&
	       event->config <= PSAMPLE_PERF_COUNT_HW_INSTRUCTIONS &&
	       !(setup->cpu_wide && event->exclude_kernel);
}

/* The two events change places, and the clock begins with empty books. */
static void psample_take_over(struct psample_standby *standby)
{
	struct psample_setup *setup = standby->stage.setup;
	struct psample_books *books = standby->books;
	struct psample_event silent = setup->events[0];
	struct psample_descriptor *one;
	uint32_t i;

	setup->events[0] = setup->events[standby->index];
	setup->events[0].dormant = 0;
	silent.dormant = 1;
	setup->events[standby->index] = silent;
	for (i = 0; (one = psample_descriptor_at(standby->perf, i)); i++) {
		if (one->event == standby->index) {
			one->event = 0;
			ioctl(one->fd, PSAMPLE_PERF_EVENT_IOC_ENABLE, 0);
		} else if (!one->event) {
			one->event = standby->index;
			ioctl(one->fd, PSAMPLE_PERF_EVENT_IOC_DISABLE, 0);
		}
	}
	memset(books->ledgers, 0, sizeof(struct psample_ledger));
	for (i = 0; i < setup->nr_cpus; i++)
		memset(books->cpus[i].accounts, 0,
		       sizeof(struct psample_account));
	standby->index = 0;
}

static int psample_standby_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_standby *standby = (struct psample_standby *)stage;
	struct psample_setup *setup = stage->setup;
	int cpu;

	standby->forks += record->type == PSAMPLE_RECORD_FORK;
	for (cpu = 0; record->type == PSAMPLE_RECORD_TICK && standby->index &&
		      cpu < (int)setup->nr_cpus;
	     cpu++) {
		if (!psample_pmu_is_silent(standby, cpu))
			continue;
		psample_say(&setup->log, PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_PMU_SILENT, setup->events->name,
			    (uint32_t)cpu, 0);
		psample_announce(stage->next, PSAMPLE_RECORD_RESET,
				 record->time);
		psample_take_over(standby);
	}
	return 1;
}

void psample_guard_pmu(struct psample_perf *perf, struct psample_books *books)
{
	struct psample_setup *setup = perf->setup;
	struct psample_standby *standby;
	struct psample_log unheard; /* the clock's limits do not matter yet */
	unsigned i;

	/* Time is sampled already, and the books will tell of the silence. */
	for (i = 0; i < setup->nr_events; i++)
		if (psample_is_clock(&setup->events[i]))
			return;
	standby = (struct psample_standby *)psample_add_stage(
		setup, PSAMPLE_BEFORE_BOOKS, psample_standby_take,
		sizeof(*standby));
	if (!standby)
		return;
	standby->perf = perf;
	standby->books = books;
	standby->index = setup->nr_events + perf->nr_helpers++;
	setup->events[standby->index] = setup->events[0];
	setup->events[standby->index].dormant = 1;
	memset(&unheard, 0, sizeof(unheard));
	unheard.words = setup->log.words;
	psample_use_clock(&setup->events[standby->index], &unheard);
}
