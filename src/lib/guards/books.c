#include "books.h"
#include "../base/format.h"
#include "../kernel/proc.h"

enum {
	PSAMPLE_BALANCE_REST = 1000,  /* times as long as the last one took */
	PSAMPLE_LEAST_SHORTFALL = 10, /* in samples */
	PSAMPLE_TIME_SLACK =
		30000000 /* nanoseconds, for the rounding in /proc */
};

/* Inlined, its dozen uses would be larger on 32 bits. */
static __attribute__((noinline)) uint64_t psample_excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* A target that is reaped takes its time with it; what it had is kept. */
static void psample_note_times(struct psample_times *times, const uint64_t *ms,
			       int running)
{
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_TIMES; i++) {
		if (running)
			times->sum[i] += psample_excess(ms[i], times->last[i]) *
					 PSAMPLE_MILLISECOND;
		times->last[i] = ms[i];
	}
}

/* "cpuN user nice system idle iowait irq softirq steal", in ticks. */
static void psample_read_cpu_times(struct psample_books *books)
{
	const struct psample_setup *setup = books->stage.setup;
	struct psample_lines lines;
	const char *line;
	uint64_t cpu, ticks[8], ms[PSAMPLE_NR_TIMES];
	unsigned i;

	psample_lines_open(&lines, psample_open_file("/proc/stat", NULL));
	psample_next_line(&lines);
	while ((line = psample_next_line(&lines)) && !strncmp(line, "cpu", 3)) {
		line += 3;
		cpu = psample_parse(&line, 10);
		for (i = 0; i < PSAMPLE_COUNT(ticks); i++)
			ticks[i] =
				psample_parse(&line, 10) * PSAMPLE_MS_PER_TICK;
		ms[PSAMPLE_USER_TIME] = ticks[0] + ticks[1];
		ms[PSAMPLE_SYSTEM_TIME] = ticks[2];
		ms[PSAMPLE_IDLE_TIME] = ticks[3] + ticks[4];
		ms[PSAMPLE_OTHER_TIME] = ticks[7];
		if (setup->cpu_wide)
			ms[PSAMPLE_OTHER_TIME] += ticks[5] + ticks[6];
		if (cpu < setup->nr_cpus)
			psample_note_times(&books->cpus[cpu].times, ms,
					   books->running);
	}
	psample_lines_close(&lines);
}

static void psample_read_times(struct psample_books *books)
{
	const struct psample_setup *setup = books->stage.setup;
	const uint32_t *ids = (const uint32_t *)setup->targets.items;
	uint64_t ms[PSAMPLE_NR_TIMES] = { 0 };
	struct psample_task_stat stat;
	uint32_t i;

	for (i = 0; i < setup->targets.count; i++) {
		psample_read_stat(ids[i],
				  setup->scope == PSAMPLE_THREADS ? ids[i] : 0,
				  &stat);
		ms[PSAMPLE_USER_TIME] += stat.user_ms;
		ms[PSAMPLE_SYSTEM_TIME] += stat.system_ms;
	}
	psample_note_times(&books->times, ms, books->running);
	psample_read_cpu_times(books);
}

/*
 * How much of the time @watched a clock owes no samples for, at the most: that
 * in a mode which is left out, and that whose mode /proc has not told yet.
 */
static uint64_t psample_excused(const struct psample_event *event,
				const uint64_t *times, uint64_t watched)
{
	uint64_t owed = times[event->exclude_user ? PSAMPLE_SYSTEM_TIME :
						    PSAMPLE_USER_TIME];
	uint64_t rest = psample_excess(watched, owed);

	if (!psample_is_clock(event) ||
	    (!event->exclude_user && !event->exclude_kernel))
		return 0;
	/* The kernel only estimates the split, from its own ticks. */
	return rest + PSAMPLE_MIN(rest, owed) / 4 + PSAMPLE_TIME_SLACK;
}

/* Passes on what is newly @missing of @due, once that is beyond doubt. */
static uint64_t psample_write_off(struct psample_books *books,
				  struct psample_record *record,
				  uint64_t missing, uint64_t known,
				  uint64_t due)
{
	struct psample_ledger *ledger = &books->ledgers[record->event];
	uint64_t period =
		PSAMPLE_MAX(ledger->longest_period,
			    books->stage.setup->events[record->event].period);

	record->weight = psample_excess(missing, known);
	if (missing < due / 20 ||
	    record->weight / PSAMPLE_LEAST_SHORTFALL <= period)
		return 0;
	ledger->unsampled += record->weight;
	psample_push(books->stage.next, record);
	return record->weight;
}

/*
 * An idle CPU may take no samples, so a whole one owes only its time @awake.
 * /proc has two accounts of that, and each shows the least that is missing:
 * its ticks are lost with ours when timers come late, and what is not idle
 * includes the idle task's interrupts.
 */
static uint64_t psample_missing_awake(const struct psample_event *event,
				      const struct psample_account *account,
				      const uint64_t *times, uint64_t awake)
{
	uint64_t ticked = PSAMPLE_MIN(
		psample_excess(awake, times[PSAMPLE_OTHER_TIME]),
		times[PSAMPLE_USER_TIME] + times[PSAMPLE_SYSTEM_TIME]);
	uint64_t by_ticks = psample_excess(
		ticked, account->busy + psample_excused(event, times, ticked));
	uint64_t by_idling = psample_excess(
		awake, account->sampled + psample_excused(event, times, awake));

	return psample_excess(PSAMPLE_MAX(by_ticks, by_idling),
			      PSAMPLE_TIME_SLACK);
}

/* Returns what the CPU owed. A clock runs on through time that is stolen. */
static uint64_t psample_balance_cpu(struct psample_books *books,
				    struct psample_record *record)
{
	const struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[record->event];
	const struct psample_ledger *ledger = &books->ledgers[record->event];
	struct psample_cpu_books *cpu = &books->cpus[record->cpu];
	struct psample_account *account = &cpu->accounts[record->event];
	const uint64_t *times = cpu->times.sum;
	struct psample_counter counter =
		books->source->read(books->source, record->event, record->cpu);
	uint64_t due = psample_is_clock(event) ? counter.running_ns :
						 counter.value;
	uint64_t missing = psample_excess(due, account->sampled);

	if (psample_is_clock(event) && setup->cpu_wide) {
		due = psample_excess(due, times[PSAMPLE_IDLE_TIME]);
		missing = psample_missing_awake(event, account, times, due);
	} else if (psample_is_clock(event)) {
		due = psample_excess(due, times[PSAMPLE_OTHER_TIME]);
		missing = psample_excess(
			due,
			account->sampled +
				psample_excused(event, books->times.sum,
						ledger->counter.running_ns));
	}
	/* If the period varies, one CPU's samples can stand for another's. */
	if (!event->period)
		missing = PSAMPLE_MIN(
			missing,
			account->unsampled +
				psample_excess(ledger->counter.value,
					       ledger->sampled +
						       ledger->unsampled));
	account->unsampled += psample_write_off(books, record, missing,
						account->unsampled, due);
	return setup->cpu_wide ? 0 : due;
}

/* /proc also counts the time of tasks that have no event, or have shed it. */
static void psample_balance(struct psample_books *books, unsigned index,
			    uint64_t time)
{
	const struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[index];
	struct psample_ledger *ledger = &books->ledgers[index];
	const uint64_t *times = books->times.sum;
	uint64_t used = times[PSAMPLE_USER_TIME] + times[PSAMPLE_SYSTEM_TIME],
		 due = 0;
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = PSAMPLE_RECORD_UNSAMPLED;
	record.event = index;
	record.time = time;
	ledger->counter = books->source->read(books->source, index, -1);
	/* Only rings give a count for each CPU, and it may be of others. */
	if (!books->source->ring_size)
		due = ledger->counter.running_ns;
	else if (!setup->cpu_wide || setup->scope == PSAMPLE_WHOLE_CPUS)
		for (; record.cpu < (int)setup->nr_cpus; record.cpu++)
			due += psample_balance_cpu(books, &record);
	if (psample_is_clock(event) && setup->scope == PSAMPLE_PROCESSES &&
	    !setup->cpus)
		due = PSAMPLE_MAX(due,
				  psample_excess(used, PSAMPLE_TIME_SLACK));
	record.cpu = -1;
	psample_write_off(
		books, &record,
		psample_excess(due, ledger->sampled +
					    psample_excused(event, times, due)),
		ledger->unsampled, due);
}

/* That reads every thread's counters, so with many it is done seldom. */
static void psample_balance_all(struct psample_books *books, uint64_t time)
{
	const struct psample_setup *setup = books->stage.setup;
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		psample_balance(books, i, time);
	books->next_balance = time - setup->origin +
			      (psample_now(PSAMPLE_THREAD_TIME) - began) *
				      PSAMPLE_BALANCE_REST;
}

static void psample_explain_event(const struct psample_books *books,
				  unsigned index)
{
	struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[index];
	const struct psample_ledger *ledger = &books->ledgers[index];
	uint64_t due = ledger->sampled + ledger->unsampled;
	uint64_t period = event->period ?
				  event->period :
				  1 + ledger->sampled / (ledger->samples + 1);
	uint64_t counted = ledger->counter.value;
	/* A task that ends leaves unsampled the period that it had reached. */
	uint64_t periods_left =
		ledger->unsampled / PSAMPLE_MAX(period, ledger->longest_period);

	/* The kernel may give a short task's sample a period not yet served. */
	if (!event->period && counted &&
	    ledger->sampled >
		    counted + counted / 7 + PSAMPLE_LEAST_SHORTFALL * period)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_OVERWEIGHT, event->name,
				   ledger->sampled * 100 / counted, 0);
	if (ledger->unsampled > due / 7)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   psample_name_cause(books, periods_left),
				   event->name,
				   (ledger->unsampled * 100 + due / 2) / due,
				   due / period);
	else if (ledger->samples || books->lost || setup->off_cpu ||
		 setup->log.said[PSAMPLE_DIAG_PMU_SILENT])
		return;
	else if (psample_is_clock(event))
		psample_say_counts(
			&setup->log, PSAMPLE_WARNING, PSAMPLE_DIAG_TOO_BRIEF,
			event->exclude_user || event->exclude_kernel ?
				", perhaps in the mode that is left out" :
				"",
			ledger->counter.running_ns / 1000, 0);
	else
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_TOO_FEW_EVENTS, event->name,
				   ledger->counter.value, 0);
}

static void psample_books_enter(struct psample_books *books,
				const struct psample_record *record)
{
	unsigned cpu = (unsigned)record->cpu % books->stage.setup->nr_cpus;
	struct psample_account *account =
		&books->cpus[cpu].accounts[record->event];
	struct psample_ledger *ledger = &books->ledgers[record->event];

	account->sampled += record->weight;
	if (record->state != PSAMPLE_STATE_IDLE)
		account->busy += record->weight;
	ledger->sampled += record->weight;
	ledger->samples += record->count;
	if (record->count == 1)
		ledger->longest_period =
			PSAMPLE_MAX(ledger->longest_period, record->weight);
}

static int psample_books_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_books *books = (struct psample_books *)stage;
	const struct psample_setup *setup = stage->setup;
	enum psample_record_type type = record->type;
	unsigned i;

	if (type <= PSAMPLE_RECORD_DUPLICATE &&
	    record->event < setup->nr_events) {
		psample_books_enter(books, record);
	} else if (type == PSAMPLE_RECORD_LOST) {
		books->lost += record->count;
	} else if (type == PSAMPLE_RECORD_EXIT && !setup->cpu_wide) {
		psample_note_exit(books, record);
	} else if (type == PSAMPLE_RECORD_SLICE) {
		books->looks = 0;
	} else if (type == PSAMPLE_RECORD_START ||
		   type == PSAMPLE_RECORD_STOP) {
		psample_read_times(books);
		books->running = type == PSAMPLE_RECORD_START;
	} else if (type == PSAMPLE_RECORD_TICK &&
		   record->time >= setup->origin + books->next_balance) {
		psample_read_times(books);
		psample_balance_all(books, record->time);
	} else if (type == PSAMPLE_RECORD_FINISH) {
		psample_balance_all(books, record->time);
		for (i = 0; i < setup->nr_events; i++)
			psample_explain_event(books, i);
	}
	return 1;
}

struct psample_books *psample_add_books(struct psample_setup *setup,
					struct psample_source *source)
{
	struct psample_books *books = (struct psample_books *)psample_add_stage(
		setup, PSAMPLE_AT_BOOKS, psample_books_take,
		sizeof(*books) + setup->nr_cpus * sizeof(*books->cpus));

	if (books) {
		books->source = source;
		books->next_balance = PSAMPLE_SECOND / 2;
		books->cpus = (struct psample_cpu_books *)(books + 1);
	}
	return books;
}
