/* Notices samples that should be there and are not, and says why. */
#include "../kernel/proc.h"
#include "handle.h"

enum {
	PSAMPLE_SILENCE_MS = 200, /* on a CPU, before a PMU is given up on */
	PSAMPLE_ENOUGH_EVENTS = 100000,
	PSAMPLE_LEAST_SHORTFALL = 10 /* samples */
};

/* A PMU whose interrupt is not wired up opens, and may even count. */
static int psample_pmu_is_silent(const struct psample *ps,
				 const struct psample_counter *counter)
{
	const struct psample_source *source = &ps->source;
	uint64_t enough = source->period ? source->period :
					   (uint64_t)PSAMPLE_ENOUGH_EVENTS;

	if (counter->running_ns < PSAMPLE_SILENCE_MS * PSAMPLE_MILLISECOND)
		return 0;
	if (!counter->value)
		return source->event.type == PSAMPLE_TYPE_HARDWARE &&
		       source->event.config <= 1;
	return counter->value / 2 > enough * (source->descriptors.count +
					      ps->stats[PSAMPLE_STAT_FORKS]);
}

void psample_check_health(struct psample *ps)
{
	struct psample_source *source = &ps->source;
	struct psample_counter counter;

	if (source->scope == PSAMPLE_WHOLE_CPUS)
		psample_source_revive(source);
	if (ps->stats[PSAMPLE_STAT_SAMPLES] || ps->stats[PSAMPLE_STAT_LOST] ||
	    !psample_needs_pmu(&source->event))
		return;
	counter = psample_source_read(source).counter;
	if (!psample_pmu_is_silent(ps, &counter))
		return;
	psample_say(
		&ps->log, PSAMPLE_DEGRADED,
		"the PMU never interrupts for %s, so cpu-clock is used from here on; check its node in the device tree",
		source->event.name);
	if (psample_capturing(ps))
		psample_end_epoch(ps, psample_present(ps));
	psample_source_use_clock(source);
	source->on_standby = 1;
	psample_source_enable(source, 1);
}

/* /proc also counts the time of tasks that have shaken off their events. */
void psample_note_times(struct psample *ps, int sign)
{
	const uint32_t *targets = (const uint32_t *)ps->source.targets.items;
	struct psample_task_stat stat;
	uint32_t i;

	ps->times_unknown |= ps->source.scope != PSAMPLE_PROCESSES ||
			     (!psample_is_fed(ps) &&
			      ps->source.rings.count != ps->source.nr_cpus);
	for (i = 0; i < ps->source.targets.count && !ps->times_unknown; i++) {
		ps->times_unknown = !psample_read_stat(targets[i], 0, &stat);
		ps->user_ms += sign * (int64_t)stat.user_ms;
		ps->system_ms += sign * (int64_t)stat.system_ms;
	}
}

static inline unsigned psample_percent(uint64_t part, uint64_t whole)
{
	return (unsigned)((part * 100 + whole / 2) / whole);
}

/* Returns whether it had something to say. */
static int psample_explain_shortfall(struct psample *ps, uint64_t watched_ns)
{
	const struct psample_source *source = &ps->source;
	const uint64_t *stats = ps->stats;
	uint64_t got = stats[PSAMPLE_STAT_SAMPLES] + stats[PSAMPLE_STAT_LOST];
	uint64_t left_out = 0, due;
	const char *why;

	if (source->event.no_kernel || source->event.no_user) {
		if (ps->times_unknown)
			return 0;
		left_out = PSAMPLE_MILLISECOND *
			   (uint64_t)(source->event.no_user ? ps->user_ms :
							      ps->system_ms);
	}
	due = (watched_ns - PSAMPLE_MIN(left_out, watched_ns)) / source->period;
	if (due < got + PSAMPLE_LEAST_SHORTFALL || got >= due - due / 5)
		return 0;
	if (stats[PSAMPLE_STAT_THROTTLED])
		why = "the kernel throttled sampling; lower -F";
	else if ((stats[PSAMPLE_STAT_EXITS] +
		  stats[PSAMPLE_STAT_PROC_THREADS]) *
			 source->rings.count >=
		 due - got)
		why = "many tasks ran for less than a sampling period; use -a, or raise -F";
	else if (left_out)
		why = "timers came late, or in the mode that is left out; lower -F, or sample both modes";
	else
		why = "timers came late; lower -F, or use -e cycles";
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"%u%% of the %llu samples due for the CPU time are missing: %s",
		psample_percent(due - got, due), (unsigned long long)due, why);
	return 1;
}

static int psample_explain_unwatched(struct psample *ps, uint64_t watched_ns)
{
	uint64_t used = (uint64_t)(ps->user_ms + ps->system_ms);
	uint64_t watched = watched_ns / PSAMPLE_MILLISECOND;

	if (ps->times_unknown || used < watched + watched / 4 + 100)
		return 0;
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"%u%% of the %llu ms of CPU time could not be sampled: it ran in a setuid program%s; use -a, as root",
		psample_percent(used - watched, used), (unsigned long long)used,
		ps->source.on_exec ? "" :
				     ", or in children older than the run");
	return 1;
}

static void psample_explain_empty(struct psample *ps,
				  const struct psample_counter *counter)
{
	const struct psample_event *event = &ps->source.event;

	if (!psample_is_clock(event))
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"no samples: %s happened %llu times; give a shorter period (-c), or another event",
			event->name, (unsigned long long)counter->value);
	else
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"no samples: the target ran for %llu us%s; raise -F, run it longer, or see where it waits with --off-cpu",
			(unsigned long long)counter->running_ns / 1000,
			event->no_kernel || event->no_user ?
				", perhaps in the mode that is left out" :
				"");
}

static void psample_explain_stacks(struct psample *ps)
{
	const uint64_t *outcomes = ps->stats + PSAMPLE_STAT_OUTCOMES;
	uint64_t all = 0;
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		all += outcomes[i];
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		if (outcomes[i] > 2 && outcomes[i] >= all / 50)
			psample_say(
				&ps->log, PSAMPLE_NOTE,
				"%u%% of stacks stop short: %s",
				psample_percent(outcomes[i], all),
				psample_outcome_text((enum psample_outcome)i));
}

void psample_explain(struct psample *ps)
{
	struct psample_counter counter =
		psample_source_read(&ps->source).counter;
	const uint64_t *stats = ps->stats;
	int said = psample_is_fed(ps);

	if (stats[PSAMPLE_STAT_LOST])
		said = !psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%llu records were lost before they could be read; raise -m or -r, or lower -F",
			(unsigned long long)stats[PSAMPLE_STAT_LOST]);
	if (stats[PSAMPLE_STAT_THROTTLED] > ps->idle_throttles)
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"the kernel throttled sampling %llu times; lower -F, or raise kernel.perf_event_max_sample_rate",
			(unsigned long long)stats[PSAMPLE_STAT_THROTTLED]);
	if (stats[PSAMPLE_STAT_OTHER])
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%llu counts found the profile full and went to [other]; allow more memory (--memory)",
			(unsigned long long)stats[PSAMPLE_STAT_OTHER]);
	/*
	 * Some idle CPUs take no samples, and events that are there twice
	 * count so.
	 */
	if (!psample_is_fed(ps) && psample_is_clock(&ps->source.event) &&
	    ps->source.scope != PSAMPLE_WHOLE_CPUS &&
	    !stats[PSAMPLE_STAT_DUPLICATES])
		said |= psample_explain_shortfall(ps, counter.running_ns);
	if (!psample_is_fed(ps) && !ps->source.on_standby)
		said |= psample_explain_unwatched(ps, counter.running_ns);
	if (!said && !stats[PSAMPLE_STAT_SAMPLES] &&
	    !stats[PSAMPLE_STAT_WAITING])
		psample_explain_empty(ps, &counter);
	psample_explain_stacks(ps);
}
