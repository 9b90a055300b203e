/* Starting, polling and stopping. */
#include "../base/system.h"
#include "handle.h"

/* Early ticks come soon, to open programs' files before they can vanish. */
#define PSAMPLE_FIRST_TICK (50 * PSAMPLE_MILLISECOND)

static void psample_schedule(struct psample *ps, uint64_t now)
{
	const struct psample_capture *capture = psample_capturing(ps);
	int blocked = capture && capture->blocked && !capture->window &&
		      !capture->write_error;
	uint64_t delay = blocked ? PSAMPLE_FIRST_TICK : 0;

	if (ps->phase == PSAMPLE_RUNNING && !blocked) {
		delay = ps->tick;
		ps->tick = PSAMPLE_MIN(2 * ps->tick, PSAMPLE_SECOND);
		if (psample_profiling(ps) && ps->slice_end < now + delay)
			delay = ps->slice_end > now ? ps->slice_end - now : 1;
	}
	ps->next_tick = now + delay;
	/* A thread in psample_run() must see that it was stopped. */
	psample_wake_in(
		ps, ps->nr_runners && ps->phase != PSAMPLE_RUNNING ? 1 : delay);
}

static void psample_begin(struct psample *ps)
{
	ps->origin = ps->stopped_at = psample_now(PSAMPLE_MONOTONIC);
	ps->slice_start = ps->origin;
	ps->slice_end = ps->origin + ps->slice_length;
	ps->tick = PSAMPLE_FIRST_TICK;
	if (psample_capturing(ps))
		psample_begin_epoch(ps);
}

/* Reading all of /proc takes long enough to overflow the rings. */
static void psample_go(struct psample *ps)
{
	int first = ps->phase == PSAMPLE_NEW, profiling = psample_profiling(ps);
	int everything = ps->source.scope == PSAMPLE_WHOLE_CPUS;
	int waits_for_exec = first && ps->source.on_exec;
	uint64_t now;

	if (profiling && everything && (first || psample_off_cpu(ps)))
		psample_synthesize(ps);
	if (first)
		psample_begin(ps);
	else
		ps->profile.round++;
	if (profiling)
		psample_note_times(ps, -1);
	ps->phase = PSAMPLE_RUNNING;
	now = psample_now(PSAMPLE_MONOTONIC);
	if (!waits_for_exec) {
		psample_source_enable(&ps->source, 1);
		if (profiling && !everything && (first || psample_off_cpu(ps)))
			psample_synthesize(ps);
		if (psample_off_cpu(ps))
			psample_find_sleepers(ps, now);
	}
	psample_stream(ps);
	psample_schedule(ps, now);
}

static void psample_halt(struct psample *ps)
{
	if (ps->phase == PSAMPLE_RUNNING) {
		psample_source_enable(&ps->source, 0);
		ps->stopped_at = psample_now(PSAMPLE_MONOTONIC);
		ps->phase = PSAMPLE_STOPPED;
		psample_settle_losses(ps);
		if (psample_off_cpu(ps))
			psample_charge_waits(ps, ps->stopped_at);
		if (psample_profiling(ps))
			psample_note_times(ps, 1);
	}
	ps->nr_stops++;
}

int psample_start(struct psample *ps)
{
	psample_lock(ps);
	if (ps->phase == PSAMPLE_FINISHED)
		return psample_unlock(ps, -EINVAL);
	if (ps->phase != PSAMPLE_RUNNING)
		psample_go(ps);
	return psample_unlock(ps, ps->log.error);
}

int psample_stop(struct psample *ps)
{
	psample_lock(ps);
	psample_halt(ps);
	psample_stream(ps);
	psample_schedule(ps, 0);
	return psample_unlock(ps, ps->log.error);
}

int psample_finish(struct psample *ps)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	psample_lock(ps);
	if (ps->phase == PSAMPLE_NEW)
		psample_begin(ps);
	psample_halt(ps);
	if (ps->phase != PSAMPLE_FINISHED) {
		ps->phase = PSAMPLE_FINISHED;
		if (psample_profiling(ps))
			psample_explain(ps);
		if (capture)
			psample_write_slice(ps, &ps->profile.tree,
					    ps->stopped_at, PSAMPLE_NAME_ALL);
		if (capture && !capture->window)
			psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END,
					    capture->written);
	}
	error = psample_stream(ps);
	psample_schedule(ps, 0);
	return psample_unlock(ps, error ? error : ps->log.error);
}

static void psample_serve(struct psample *ps)
{
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	int due = now >= ps->next_tick;

	if (ps->phase == PSAMPLE_RUNNING) {
		ps->stats[PSAMPLE_STAT_WAKEUPS]++;
		psample_drain(ps);
		if (due && !ps->source.count_only)
			psample_check_health(ps);
	}
	psample_stream(ps);
	if (due || ps->phase != PSAMPLE_RUNNING)
		psample_schedule(ps, now);
}

int psample_poll(struct psample *ps, int timeout_ms)
{
	/* A handle that is stopped has no timer to end the wait. */
	psample_await(ps, timeout_ms < 0 ? 1000 : timeout_ms);
	psample_lock(ps);
	psample_serve(ps);
	return psample_unlock(ps, ps->log.error);
}

int psample_run(struct psample *ps)
{
	unsigned nr_stops;

	psample_lock(ps);
	nr_stops = ps->nr_stops;
	if (ps->phase == PSAMPLE_NEW && !nr_stops)
		psample_go(ps);
	while (ps->phase == PSAMPLE_RUNNING && ps->nr_stops == nr_stops &&
	       !ps->log.error) {
		ps->nr_runners++;
		psample_unlock(ps, 0);
		psample_await(ps, -1);
		psample_lock(ps);
		ps->nr_runners--;
		psample_serve(ps);
	}
	return psample_unlock(ps, ps->log.error);
}

void psample_get_counts(const struct psample *ps, struct psample_counts *counts)
{
	const uint64_t *outcomes = ps->stats + PSAMPLE_STAT_OUTCOMES;
	unsigned i;

	psample_lock(ps);
	counts->samples = ps->stats[PSAMPLE_STAT_SAMPLES];
	counts->lost = ps->stats[PSAMPLE_STAT_LOST];
	counts->throttled = ps->stats[PSAMPLE_STAT_THROTTLED];
	counts->waiting = ps->stats[PSAMPLE_STAT_WAITING];
	counts->whole_stacks = outcomes[PSAMPLE_STACK_WHOLE];
	counts->incomplete_stacks = 0;
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		counts->incomplete_stacks += outcomes[i];
	psample_unlock(ps, 0);
}

int psample_read_counter(struct psample *ps, struct psample_counter *counter)
{
	psample_lock(ps);
	*counter = psample_source_read(&ps->source).counter;
	return psample_unlock(ps, 0);
}
