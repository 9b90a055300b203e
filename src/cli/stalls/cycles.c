#include "cycles.h"

#include "paths.h"

enum {
	/* Timers and interrupts alone make a short cycle this much longer. */
	LEAST_EXCESS = 2000,
	/* A thread that runs is sampled at least this often. */
	LAST_SIGN_OF_LIFE = 20000,
	/* A thread's life is cut into so many, a bit each in place.seen. */
	NR_STRETCHES = 64
};

/* Where a thread blocks: a stack in user space. */
struct place {
	uint32_t stack;
	/* The key ends here. */
	uint32_t count;
	uint64_t time, seen;
};

struct search {
	struct cycles *cycles;
	struct profile *profile;
	struct loop loop;
	struct psample_array found;   /* of struct stall: each cycle */
	struct psample_array numbers; /* of uint64_t, for take_spread() */
};

static void add_number(struct search *search, uint64_t number)
{
	*(uint64_t *)profile_append(search->profile, &search->numbers,
				    sizeof(number)) = number;
}

static int by_value(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Of the numbers that were added, which it forgets. */
static struct spread take_spread(struct search *search)
{
	uint64_t *sorted = search->numbers.items;
	uint32_t count = search->numbers.count;
	size_t last = (size_t)count - 1;

	if (!count)
		return (struct spread){ 0 };
	search->numbers.count = 0;
	qsort(sorted, count, sizeof(*sorted), by_value);
	return (struct spread){ count,
				sorted[last / 4],
				sorted[last / 2],
				sorted[last * 3 / 4],
				sorted[last - count / 100],
				sorted[last] };
}

static int stretches(const struct place *place)
{
	return __builtin_popcountll(place->seen);
}

/*
 * The most frequent wait, with two exceptions. A burst of waits, as in one long
 * fsync(), is no habit. And a loop that blocks briefly several times a round
 * still rests where it spends most of its time.
 */
static uint32_t choose_home(const struct psample_table *places)
{
	const struct place *most = NULL, *home;
	int widest = 0;

	FOR_EACH(const struct place, place, places)
		widest = PSAMPLE_MAX(widest, stretches(place));
	FOR_EACH(const struct place, place, places)
		if (2 * stretches(place) > widest &&
		    (!most || place->count > most->count))
			most = place;
	if (!most)
		return 0;
	home = most;
	FOR_EACH(const struct place, place, places) {
		bool ties = place->count >= most->count - most->count / 10;
		bool rests = place->count >= FEWEST_CYCLES &&
			     place->count >= most->count / 16 &&
			     place->time > 2 * most->time;

		if (2 * stretches(place) > widest && (ties || rests) &&
		    place->time > home->time)
			home = place;
	}
	return home->stack;
}

static uint32_t find_home(struct profile *profile, const struct track *track)
{
	uint64_t stretch = length_of(track->life) / NR_STRETCHES + 1;
	struct psample_table places;
	uint32_t home;

	TABLE_INIT(&places, profile, struct place, stack);
	FOR_EACH_IN(const struct wait, wait, &track->waits) {
		uint32_t stack = user_stack(profile, wait->stack);
		struct place *place;

		if (wait->preempted)
			continue;
		place = table_item(&places, &stack);
		place->count++;
		place->time += length_of(wait->time);
		place->seen |=
			UINT64_C(1)
			<< (wait->time.end - track->life.start) / stretch;
	}
	home = choose_home(&places);
	psample_table_free(&places);
	return home;
}

/* A walk that stopped early may have been there: it must raise no alarm. */
static bool is_home(const struct profile *profile, const struct wait *wait,
		    uint32_t home)
{
	uint32_t stack = user_stack(profile, wait->stack);
	const struct stack *own = stack_at(profile, stack);

	if (wait->preempted || stack == home)
		return !wait->preempted;
	return lacks_callers(profile, stack) &&
	       (!own->caller || (own->frame == stack_at(profile, home)->frame &&
				 !lacks_callers(profile, home)));
}

static void measure_wakeups(struct search *search, uint32_t home)
{
	struct loop *loop = &search->loop;
	struct spread period;
	uint64_t last = 0;

	FOR_EACH_IN(const struct wait, wait, &loop->track->waits) {
		if (wait->unfinished || !is_home(search->profile, wait, home))
			continue;
		if (last)
			add_number(search, wait->ready - last);
		last = wait->ready;
	}
	period = take_spread(search);
	if (period.count >= FEWEST_CYCLES - 1 &&
	    period.upper_quartile - period.quartile <= period.median / 4)
		loop->period = period.median;
	FOR_EACH_IN(const struct wait, wait, &loop->track->waits)
		if (wait->cause && !wait->unfinished &&
		    is_home(search->profile, wait, home))
			add_number(search, wait->time.end - wait->ready);
	loop->latency = take_spread(search);
}

/* A lost record may hide a wait, and the thread would seem to have run. */
static bool is_believable(const struct search *search, struct extent time)
{
	const struct history *history = search->cycles->history;
	const struct track *track = search->loop.track;
	uint64_t seen = 0;

	if (!is_covered(history, time))
		return false;
	if (!is_lossy(history, time))
		return true;
	FOR_EACH_DURING(struct wait, wait, &track->waits, time)
	seen += length_of(overlap(wait->time, time));
	FOR_EACH_DURING(struct sample, sample, &track->samples, time)
	seen += length_of(overlap(sample->time, time));
	return seen >= length_of(time) - length_of(time) / 4;
}

static void add_cycle(struct search *search, struct stall cycle)
{
	*(struct stall *)profile_append(search->profile, &search->found,
					sizeof(cycle)) = cycle;
}

/*
 * A thread that has not come back may just be done with its loop. It is taken
 * to hang if a deadline says so, or if a flight recorder was saved meanwhile.
 */
static void add_open_cycle(struct search *search, uint64_t start)
{
	const struct cycles *cycles = search->cycles;
	const struct psample_array *covered = &cycles->history->covered;
	struct extent time = { start, search->loop.track->life.end }, last;

	if (!start || !covered->count)
		return;
	last = ((const struct extent *)covered->items)[covered->count - 1];
	if (time.end + LAST_SIGN_OF_LIFE < last.end ||
	    !is_believable(search, time))
		return;
	if (cycles->deadline ?
		    length_of(time) > cycles->deadline :
		    search->profile->recording.flags & PSAMPLE_FLAG_FLIGHT &&
			    length_of(time) > length_of(last) / 3)
		add_cycle(search,
			  (struct stall){ .time = time, .unfinished = true });
}

/*
 * Without stacks all waits look alike, and only a period can tell which of them
 * were no rest.
 */
static void guess_cycles(struct search *search, uint32_t home)
{
	const struct profile *profile = search->profile;
	const struct loop *loop = &search->loop;
	bool blind = !stack_at(profile, home)->caller &&
		     lacks_callers(profile, home);
	uint64_t longest = blind && loop->period ?
				   2 * loop->period + LEAST_EXCESS :
				   UINT64_MAX;
	struct extent time = { 0 };

	FOR_EACH_IN(const struct wait, wait, &loop->track->waits) {
		if (!is_home(profile, wait, home) ||
		    (wait->ready - wait->time.start > longest &&
		     !wait->unfinished))
			continue;
		time.end = wait->time.start;
		if (time.start && is_believable(search, time))
			add_cycle(search, (struct stall){ .time = time });
		time.start = wait->unfinished && wait->ready == wait->time.end ?
				     0 :
				     wait->ready;
	}
	add_open_cycle(search, time.start);
}

/* Work that always varies widely needs more to stand out. */
static uint64_t longest_usual(const struct spread *length)
{
	uint64_t excess = PSAMPLE_MAX(length->median / 2, LEAST_EXCESS);

	return length->median +
	       PSAMPLE_MAX(excess,
			   6 * (length->upper_quartile - length->median));
}

/* Makes a loop of the cycles that were found, and forgets them. */
static void judge_cycles(struct search *search)
{
	struct cycles *cycles = search->cycles;
	struct loop loop = search->loop;
	uint64_t limit;

	FOR_EACH_IN(const struct stall, cycle, &search->found)
		add_number(search, length_of(cycle->time));
	loop.length = take_spread(search);
	limit = cycles->deadline ? cycles->deadline :
				   longest_usual(&loop.length);
	/* A deadline needs no usual length, but a guess needs a habit. */
	if (loop.length.count <
	    (cycles->deadline && loop.span ? 1 : FEWEST_CYCLES)) {
		search->found.count = 0;
		return;
	}
	FOR_EACH_IN(struct stall, cycle, &search->found) {
		if (length_of(cycle->time) <= limit ||
		    !length_of(overlap(cycle->time, cycles->window)))
			continue;
		cycle->loop = cycles->loops.count;
		*(struct stall *)profile_append(search->profile,
						&cycles->stalls,
						sizeof(*cycle)) = *cycle;
		loop.nr_stalls++;
	}
	*(struct loop *)profile_append(search->profile, &cycles->loops,
				       sizeof(loop)) = loop;
	search->found.count = 0;
}

static int by_name(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->name, b->name);
}

static void judge_spans(struct search *search)
{
	const struct psample_array *all = &search->loop.track->spans;
	struct span *spans =
		profile_alloc(search->profile, all->count, sizeof(*spans));

	memcpy(spans, all->items, all->count * sizeof(*spans));
	qsort(spans, all->count, sizeof(*spans), by_name);
	for (uint32_t i = 0; i < all->count; i++) {
		add_cycle(search,
			  (struct stall){ .time = spans[i].time,
					  .depth = spans[i].depth,
					  .unfinished = spans[i].unfinished });
		if (i + 1 < all->count && spans[i + 1].name == spans[i].name)
			continue;
		search->loop.span = span_name(search->profile, spans[i].name);
		judge_cycles(search);
	}
	psample_free(&search->profile->memory, spans);
}

void find_cycles(struct cycles *cycles, const struct track *track)
{
	struct profile *profile = cycles->history->profile;
	struct search search = { cycles, profile, .loop.track = track };
	uint32_t home = find_home(profile, track);

	if (home)
		measure_wakeups(&search, home);
	if (track->spans.count) {
		judge_spans(&search);
	} else if (home) {
		guess_cycles(&search, home);
		judge_cycles(&search);
	}
	psample_array_free(&profile->memory, &search.found);
	psample_array_free(&profile->memory, &search.numbers);
}

static int longest_first(const void *left, const void *right)
{
	const struct stall *a = left, *b = right;

	if (length_of(a->time) != length_of(b->time))
		return COMPARE(length_of(b->time), length_of(a->time));
	return a->time.start != b->time.start ?
		       COMPARE(a->time.start, b->time.start) :
		       COMPARE(a->depth, b->depth);
}

void sort_stalls(struct cycles *cycles)
{
	psample_sort(cycles->stalls.items, cycles->stalls.count,
		     sizeof(struct stall), longest_first);
}
