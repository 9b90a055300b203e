/* Joins the history to the reader, and says what a capture cannot tell. */
#include "stalls.h"

#include "cli/cli.h"
#include "cli/read/window.h"

static struct history *history_of(struct extension *self)
{
	return &((struct stalls *)self)->history;
}

static void read_chunk(struct extension *self, struct epoch *epoch,
		       struct chunk *chunk)
{
	history_read(history_of(self), epoch, chunk);
}

static void read_count(struct extension *self, const struct epoch *epoch,
		       const struct count *count)
{
	history_count(history_of(self), epoch, count);
}

static void end_epoch(struct extension *self, struct epoch *epoch)
{
	history_end_epoch(history_of(self), epoch);
}

bool wants_track(const struct stalls *stalls, const struct track *track)
{
	const struct thread thread = { track->pid, track->tid, track->comm };

	return wants_thread(stalls->filter, &thread);
}

static void check_capture(const struct history *history)
{
	struct profile *profile = history->profile;
	uint64_t flags = profile->recording.flags;

	if (flags & PSAMPLE_FLAG_MINI && !(flags & PSAMPLE_FLAG_INTERVALS))
		die(STATUS_FAILURE,
		    "psample-mini does not say when threads waited; use the board build (make BOARD=NAME) for 'psample record --off-cpu --timeline'");
	if (!(flags & PSAMPLE_FLAG_INTERVALS) && !history->has_spans)
		die(STATUS_FAILURE,
		    "this capture does not say when its threads waited; make one that does with 'psample record --off-cpu --timeline'");
	if (!(flags & PSAMPLE_FLAG_INTERVALS))
		profile_warn(
			profile,
			"waits were not recorded, so a span's whole time is shown as running; set .off_cpu");
	else if (!(flags & PSAMPLE_FLAG_WAKERS))
		profile_warn(
			profile,
			"wake-ups were not traced, so wakers and wake-up latency are unknown, and a late start counts as sleep; record as root, on a kernel with CONFIG_EVENT_TRACING");
	if (history->lossy.count)
		profile_warn(
			profile,
			"records were lost, so stalls may be missing or partly wrong; record with a larger -m");
}

static void analyse(struct extension *self)
{
	struct stalls *stalls = (struct stalls *)self;
	struct history *history = &stalls->history;
	struct profile *profile = history->profile;

	if (history->several_runs)
		die(STATUS_FAILURE,
		    "these captures come from different runs, whose times cannot be joined; report one at a time");
	history_settle(history);
	if (self->show_text)
		check_capture(history);
	paths_init(&stalls->paths, profile);
	stalls->cycles.window.start = monotonic(profile, profile->from);
	stalls->cycles.window.end = monotonic(profile, profile->to);
	FOR_EACH(const struct track, track, &history->tracks)
		if (wants_track(stalls, track))
			find_cycles(&stalls->cycles, track);
	sort_stalls(&stalls->cycles);
}

static void free_stalls(struct extension *self)
{
	struct stalls *stalls = (struct stalls *)self;
	struct psample_memory *memory = &stalls->history.profile->memory;

	psample_array_free(memory, &stalls->cycles.loops);
	psample_array_free(memory, &stalls->cycles.stalls);
	if (stalls->paths.profile)
		paths_free(&stalls->paths);
	history_free(&stalls->history);
	psample_free(memory, stalls);
}

void read_stalls(struct profile *profile, const struct filter *filter,
		 bool listed, uint64_t deadline)
{
	struct stalls *stalls = profile_alloc(profile, 1, sizeof(*stalls));

	stalls->extension = (struct extension){
		.kinds = HISTORY_KINDS,
		.read = read_chunk,
		.read_count = read_count,
		.end_epoch = end_epoch,
		.analyse = analyse,
		.show_text = listed ? show_stalls_text : NULL,
		.show_json = listed ? show_stalls_json : NULL,
		.draw = draw_threads,
		.free = free_stalls,
	};
	stalls->filter = filter;
	stalls->cycles.history = &stalls->history;
	stalls->cycles.deadline = deadline;
	history_init(&stalls->history, profile);
	profile->keep_threads = true;
	profile_extend(profile, &stalls->extension);
}
