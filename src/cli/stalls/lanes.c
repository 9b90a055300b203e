/* Draws each thread: its stalls, spans, states and stacks, and who woke it. */
#include "parts.h"
#include "stalls.h"

enum {
	/* A hover shows the innermost frames, and a stall's first parts. */
	SHOWN_FRAMES = 24,
	SHOWN_PARTS = 4
};

struct caption {
	uint32_t activity, path, cause, by; /* as a part starts */
	/* The key ends here. */
	const char *text;
};

struct pen {
	struct stalls *stalls;
	struct paths *paths;
	struct chart *chart;
	struct psample_table captions;
	uint32_t *lanes; /* of each track's states, by its ID */
	uint32_t states, stacks;
	/* The calls that are open in .stacks, and each one's bar by depth. */
	uint32_t path;
	struct psample_array open;
	uint64_t known_until;
};

static const char *caption_of(struct pen *pen, const struct part *part)
{
	struct profile *profile = pen->paths->profile;
	struct caption *caption = table_item(&pen->captions, part);
	const char *cause;

	if (caption->text)
		return caption->text;
	cause = cause_text(profile, part);
	caption->text = profile_format(profile, "%s%s%s", cause ? cause : "",
				       cause && part->path ? "\n" : "",
				       path_text(pen->paths, part->path,
						 SHOWN_FRAMES, "\n"));
	return caption->text;
}

static uint32_t *open_bar(const struct pen *pen, uint32_t path)
{
	return (uint32_t *)pen->open.items + path_depth(pen->paths, path) - 1;
}

static void close_calls(struct pen *pen, uint32_t kept, uint64_t time)
{
	for (; pen->path != kept;
	     pen->path = path_at(pen->paths, pen->path)->caller)
		end_bar(pen->chart, pen->stacks, *open_bar(pen, pen->path),
			time);
	pen->open.count = path_depth(pen->paths, kept);
}

static void open_calls(struct pen *pen, uint32_t path, struct extent time)
{
	struct bar bar = { time.start, time.end, .paint = PAINT_CALL };
	uint32_t *id;

	if (path == pen->path)
		return;
	open_calls(pen, path_at(pen->paths, path)->caller, time);
	bar.label = path_function(pen->paths, path)->label;
	bar.row = path_depth(pen->paths, path) - 1;
	id = profile_append(pen->paths->profile, &pen->open, sizeof(*id));
	*id = add_bar(pen->chart, pen->stacks, bar);
	pen->path = path;
}

/* Callers that both neighbours share stay open over a stretch with no stack. */
static void draw_part(struct pen *pen, const struct part *part)
{
	static const enum paint paints[] = { PAINT_RUNNING, PAINT_BLOCKED,
					     PAINT_PREEMPTED };
	struct extent time = part->longest;

	if (!length_of(time))
		return;
	add_bar(pen->chart, pen->states,
		(struct bar){ time.start, time.end,
			      activity_names[part->activity],
			      caption_of(pen, part),
			      .paint = paints[part->activity] });
	if (!pen->stacks || !part->path)
		return;
	close_calls(pen, common_path(pen->paths, pen->path, part->path),
		    pen->known_until);
	open_calls(pen, part->path, time);
	pen->known_until = time.end;
}

/*
 * Where switches say that it ran throughout @time, its samples are stretched to
 * fill that. Otherwise each covers its own period, and no more is known.
 */
static void draw_running(struct pen *pen, const struct track *track,
			 struct extent time, bool throughout)
{
	struct part part = { .longest = { time.start, time.start } };

	FOR_EACH_DURING(struct sample, sample, &track->samples, time)
	{
		struct extent own = overlap(sample->time, time);
		uint32_t path = whole_path(pen->paths, sample->stack);
		bool apart = !throughout &&
			     own.start - part.longest.end > length_of(own) / 2;

		if (throughout && sample->time.end > time.end)
			break;
		if (path != part.path || apart) {
			draw_part(pen, &part);
			part.longest.start = apart ? own.start :
						     part.longest.end;
		}
		if (apart)
			close_calls(pen, 0, pen->known_until);
		part.path = path;
		part.longest.end = own.end;
	}
	if (throughout)
		part.longest.end = time.end;
	draw_part(pen, &part);
}

static void draw_states(struct pen *pen, const struct track *track,
			struct extent time)
{
	bool has_waits = pen->paths->profile->recording.flags &
			 PSAMPLE_FLAG_INTERVALS;
	uint64_t at = time.start;

	FOR_EACH_DURING(struct wait, wait, &track->waits, time)
	{
		if (at < wait->time.start)
			draw_running(pen, track,
				     (struct extent){ at, wait->time.start },
				     true);
		for (enum activity half = BLOCKED; half <= PREEMPTED; half++) {
			struct part part =
				part_of_wait(pen->paths, wait, half, time);

			draw_part(pen, &part);
		}
		at = wait->time.end;
	}
	if (at < time.end)
		draw_running(pen, track, (struct extent){ at, time.end },
			     has_waits);
	close_calls(pen, 0, pen->known_until);
}

static uint32_t add_thread_lane(struct pen *pen, const struct track *track,
				const char *kind)
{
	const struct track key = { .pid = track->pid, .tid = track->pid };
	const struct psample_table *tracks = &pen->stalls->history.tracks;
	const struct track *leader =
		psample_table_at(tracks, psample_table_find(tracks, &key));

	return add_lane(pen->chart,
			(struct lane){ .pid = track->pid,
				       .tid = kind ? 0 : track->tid,
				       .process =
					       (leader ? leader : track)->comm,
				       .name = track->comm,
				       .kind = kind });
}

static const char *describe_stall(struct pen *pen, const struct stall *stall)
{
	const struct loop *loop = loop_at(&pen->stalls->cycles, stall->loop);
	struct profile *profile = pen->paths->profile;
	const char *text =
		profile_format(profile, "usually %s ms",
			       seconds(loop->length.median * 1000).text);
	struct psample_table parts;
	unsigned count = 0;

	find_parts(&parts, pen->paths, loop->track, stall->time);
	FOR_EACH(const struct part, part, &parts) {
		const char *cause = cause_text(profile, part);

		if (count++ == SHOWN_PARTS)
			break;
		text = profile_format(profile, "%s\n%s ms %s%s%s", text,
				      seconds(part->time * 1000).text,
				      part_text(pen->paths, part),
				      cause ? "; " : "", cause ? cause : "");
	}
	psample_table_free(&parts);
	return text;
}

static void draw_stalls(struct pen *pen, const struct track *track)
{
	const struct cycles *cycles = &pen->stalls->cycles;
	uint32_t lane = add_thread_lane(pen, track, "stalls");

	FOR_EACH_IN(const struct stall, stall, &cycles->stalls)
		if (loop_at(cycles, stall->loop)->track == track)
			add_bar(pen->chart, lane,
				(struct bar){ stall->time.start,
					      stall->time.end, "stall",
					      describe_stall(pen, stall),
					      stall->depth, PAINT_STALL });
}

static void draw_spans(struct pen *pen, const struct track *track)
{
	uint32_t lane = add_thread_lane(pen, track, "spans");

	FOR_EACH_IN(const struct span, span, &track->spans)
		add_bar(pen->chart, lane,
			(struct bar){
				span->time.start, span->time.end,
				span_name(pen->paths->profile, span->name),
				NULL, span->depth, PAINT_SPAN });
}

static uint32_t *lane_of(const struct pen *pen, const struct track *track)
{
	const struct track *first = pen->stalls->history.tracks.array.items;

	return &pen->lanes[track - first];
}

static void draw_track(struct pen *pen, const struct track *track)
{
	struct extent time = overlap(track->life, pen->stalls->cycles.window);

	pen->states = *lane_of(pen, track) = add_thread_lane(pen, track, NULL);
	draw_stalls(pen, track);
	draw_spans(pen, track);
	if (pen->chart->detailed)
		pen->stacks = add_thread_lane(pen, track, "stacks");
	FOR_EACH_DURING(struct extent, covered, &pen->stalls->history.covered,
			time)
	draw_states(pen, track, overlap(*covered, time));
}

static void draw_wakeups(struct pen *pen, const struct track *track)
{
	FOR_EACH_IN(const struct wait, wait, &track->waits) {
		const struct track *waker =
			wait->waker ?
				track_of(&pen->stalls->history, wait->waker) :
				NULL;

		if (waker && !wait->unfinished && *lane_of(pen, waker))
			add_arrow(pen->chart,
				  (struct arrow){ wait->ready, wait->time.end,
						  *lane_of(pen, waker),
						  *lane_of(pen, track) });
	}
}

static int by_thread(const void *left, const void *right)
{
	const struct track *a = left, *b = right;

	return a->pid != b->pid ? COMPARE(a->pid, b->pid) :
				  COMPARE(a->tid, b->tid);
}

void draw_threads(struct extension *self, struct chart *chart)
{
	struct stalls *stalls = (struct stalls *)self;
	const struct psample_table *tracks = &stalls->history.tracks;
	struct profile *profile = chart->profile;
	struct pen pen = { stalls, &stalls->paths, .chart = chart };
	struct psample_array order = { 0 };

	TABLE_INIT(&pen.captions, profile, struct caption, by);
	pen.lanes = profile_alloc(profile, tracks->array.count + 1,
				  sizeof(*pen.lanes));
	FOR_EACH(const struct track, track, tracks)
		if (wants_track(stalls, track))
			*(struct track *)profile_append(
				profile, &order, sizeof(*track)) = *track;
	psample_sort(order.items, order.count, sizeof(struct track), by_thread);
	FOR_EACH_IN(const struct track, key, &order)
		draw_track(&pen,
			   psample_table_at(tracks,
					    psample_table_find(tracks, key)));
	FOR_EACH(const struct track, track, tracks)
		if (chart->detailed && *lane_of(&pen, track))
			draw_wakeups(&pen, track);
	psample_array_free(&profile->memory, &order);
	psample_array_free(&profile->memory, &pen.open);
	psample_free(&profile->memory, pen.lanes);
	psample_table_free(&pen.captions);
}
