#include "parts.h"

enum {
	/* Less than one part in so many of the running goes to the caller. */
	FINEST = 10
};

struct part part_of_wait(struct paths *paths, const struct wait *wait,
			 enum activity activity, struct extent during)
{
	struct part part = { .activity = activity,
			     .path = user_path(paths, wait->stack),
			     .stack = wait->stack,
			     .longest = wait->time };

	if (activity == BLOCKED) {
		part.longest.end = wait->ready;
		part.by = wait->cause == PSAMPLE_CAUSE_TASK ? wait->waker : 0;
		part.cause = wait->cause;
	} else {
		part.longest.start = wait->ready;
		part.by = wait->holder;
		part.cause = PSAMPLE_CAUSE_TASK;
	}
	if (part.by && !thread_at(paths->profile, part.by)->tid)
		part.by = 0;
	if (part.cause == PSAMPLE_CAUSE_TASK && !part.by)
		part.cause = PSAMPLE_CAUSE_UNKNOWN;
	part.longest = overlap(part.longest, during);
	part.time = length_of(part.longest);
	return part;
}

static uint64_t add_part(struct psample_table *parts, struct part part)
{
	struct part *sum = part.time ? table_item(parts, &part) : NULL;

	if (!sum)
		return 0;
	sum->time += part.time;
	if (length_of(part.longest) > length_of(sum->longest)) {
		sum->longest = part.longest;
		sum->stack = part.stack;
	}
	return part.time;
}

/*
 * A burst of work is spread over many leaves, of which none explains it. So
 * rare paths are merged with their neighbours, deepest first. Meanwhile .stack
 * has the path that a part's samples share.
 */
static void gather_samples(struct psample_table *samples, struct paths *paths,
			   uint64_t total)
{
	uint32_t depth = 0;

	FOR_EACH(struct part, part, samples) {
		depth = PSAMPLE_MAX(depth, path_depth(paths, part->path));
		part->stack = part->path;
	}
	for (; depth > 1; depth--) {
		for (uint32_t id = samples->array.count; id; id--) {
			struct part *part = psample_table_at(samples, id);
			struct part moved = *part;

			if (path_depth(paths, part->path) != depth ||
			    part->time * FINEST >= total)
				continue;
			moved.path = path_at(paths, part->path)->caller;
			psample_table_remove(samples, id);
			part = table_item(samples, &moved);
			part->stack = part->time ? moved.path : moved.stack;
			part->time += moved.time;
		}
	}
}

/* Switches say how long it ran, and samples share that out. */
static void add_running(struct psample_table *parts, struct paths *paths,
			const struct track *track, struct extent time,
			uint64_t running)
{
	struct psample_table samples;
	uint64_t total = 0;

	TABLE_INIT(&samples, paths->profile, struct part, by);
	FOR_EACH_DURING(struct sample, sample, &track->samples, time)
	{
		struct part part = { .path = user_path(paths, sample->stack),
				     .time = sample->time.end <= time.end };

		total += add_part(&samples, part);
	}
	gather_samples(&samples, paths, total);
	FOR_EACH(const struct part, part, &samples) {
		uint64_t whole = PSAMPLE_MAX(total, 1);
		uint64_t share = running / whole * part->time +
				 running % whole * part->time / whole;

		running -= add_part(parts, (struct part){ .path = part->stack,
							  .time = share });
		total -= part->time;
	}
	add_part(parts, (struct part){ .time = running });
	psample_table_free(&samples);
}

static int longest_first(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return a->time != b->time ? COMPARE(b->time, a->time) :
				    COMPARE(a->path, b->path);
}

void find_parts(struct psample_table *parts, struct paths *paths,
		const struct track *track, struct extent time)
{
	uint64_t running = length_of(time);

	TABLE_INIT(parts, paths->profile, struct part, by);
	FOR_EACH_DURING(struct wait, wait, &track->waits, time)
	for (enum activity half = BLOCKED; half <= PREEMPTED; half++)
		running -=
			add_part(parts, part_of_wait(paths, wait, half, time));
	add_running(parts, paths, track, time, running);
	psample_sort(parts->array.items, parts->array.count,
		     sizeof(struct part), longest_first);
}

/* Whoever had the CPU is blamed for what it ran, not for its own waits. */
static bool find_link(struct paths *paths, const struct track *track,
		      const struct part *after, struct part *link)
{
	struct psample_table parts;
	bool found = false;

	find_parts(&parts, paths, track, overlap(after->longest, track->life));
	FOR_EACH(const struct part, part, &parts) {
		found = after->activity == BLOCKED || part->activity == RUNNING;
		if (found) {
			*link = *part;
			break;
		}
	}
	psample_table_free(&parts);
	return found;
}

struct chain follow_part(const struct history *history, struct paths *paths,
			 const struct track *track, const struct part *part)
{
	struct chain chain = { 1, { *part } };

	for (struct part *last = chain.links;
	     last->by && chain.length < MAX_CHAIN; last++, chain.length++) {
		const struct track *culprit = track_of(history, last->by);

		if (!culprit || culprit == track ||
		    !find_link(paths, culprit, last, last + 1))
			break;
	}
	return chain;
}

const char *part_text(const struct paths *paths, const struct part *part)
{
	const char *where = brief_path(paths, part->path);

	return profile_format(paths->profile, "%s%s%s",
			      activity_names[part->activity],
			      *where ? " in " : "", where);
}

const char *cause_text(struct profile *profile, const struct part *part)
{
	const struct thread *by;

	if (part->cause == PSAMPLE_CAUSE_TIMER)
		return "woken by a timer";
	if (part->cause == PSAMPLE_CAUSE_INTERRUPT)
		return "woken by an interrupt";
	if (!part->by)
		return NULL;
	by = thread_at(profile, part->by);
	return profile_format(profile,
			      part->activity == BLOCKED ?
				      "woken by %s (%u)" :
				      "the CPU went to %s (%u)",
			      by->comm, by->tid);
}
