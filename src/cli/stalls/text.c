/* The stalls for people: each loop, then its longest stalls and their parts. */
#include "cli/views/views.h"
#include "parts.h"
#include "stalls.h"

enum {
	/* Unless --rows says otherwise. */
	STALLS_PER_LOOP = 10,
	/* A stall's parts are left out below one in so many of it. */
	FINEST = 50
};

static struct figure ms(uint64_t microseconds)
{
	return in_ms(microseconds * 1000);
}

/* With digits enough for what is shorter than a millisecond. */
static struct figure fine_ms(uint64_t microseconds)
{
	return microseconds < 1000 ? seconds(microseconds * 1000) :
				     ms(microseconds);
}

static void print_rest(struct output *out, const char *text)
{
	print_escaped(out, text, AS_TEXT);
	print(out, "\n");
}

static void print_part(struct stalls *stalls, struct output *out,
		       const struct track *track, const struct part *part)
{
	struct paths *paths = &stalls->paths;
	struct chain chain = follow_part(&stalls->history, paths, track, part);

	print(out, "%8s ms  ", ms(part->time).text);
	print_rest(out, part_text(paths, part));
	for (unsigned i = 0; i < chain.length; i++) {
		const char *cause = cause_text(paths->profile, &chain.links[i]);

		if (!cause)
			break;
		if (i + 1 < chain.length)
			cause = profile_format(
				paths->profile, "%s, which was %s", cause,
				part_text(paths, &chain.links[i + 1]));
		print(out, "%13s", "");
		print_rest(out, cause);
	}
}

static void print_stall(struct stalls *stalls, struct output *out,
			const struct stall *stall)
{
	const struct track *track =
		loop_at(&stalls->cycles, stall->loop)->track;
	uint64_t length = length_of(stall->time), rest = 0;
	struct psample_table parts;

	print(out, "\n%s s   ", seconds(stall->time.start).text);
	print_colour(out, RED);
	print(out, "%s ms", ms(length).text);
	print_colour(out, "");
	print(out, "%s\n", stall->unfinished ? ", and not over yet" : "");
	find_parts(&parts, &stalls->paths, track, stall->time);
	FOR_EACH(const struct part, part, &parts) {
		if (part->time * FINEST >= length)
			print_part(stalls, out, track, part);
		else
			rest += part->time;
	}
	if (rest * FINEST >= length)
		print(out, "%8s ms  in shorter parts\n", ms(rest).text);
	psample_table_free(&parts);
}

static bool has_namesake(const struct cycles *cycles, const struct track *track)
{
	FOR_EACH_IN(const struct loop, loop, &cycles->loops)
		if (loop->track != track && loop->track->comm == track->comm)
			return true;
	return false;
}

static void print_heading(const struct cycles *cycles, struct output *out,
			  const struct loop *loop)
{
	const struct spread *latency = &loop->latency;

	print_colour(out, BOLD);
	print_escaped(out, loop->track->comm, AS_TEXT);
	if (has_namesake(cycles, loop->track))
		print(out, " (%u)", loop->track->tid);
	if (loop->span) {
		print(out, ", span ");
		print_escaped(out, loop->span, AS_TEXT);
	}
	print_colour(out, "");
	print(out, ": %u cycle%s, usually %s ms; %s stall%s\n",
	      loop->length.count, loop->length.count == 1 ? "" : "s",
	      fine_ms(loop->length.median).text,
	      loop->nr_stalls ? decimal(loop->nr_stalls).text : "no",
	      loop->nr_stalls == 1 ? "" : "s");
	if (!loop->period && !latency->count)
		return;
	print(out, "  ");
	if (loop->period)
		print(out, "every %s ms%s", fine_ms(loop->period).text,
		      latency->count ? "; " : "");
	if (latency->count)
		print(out, "wake-up latency: median %s, 99%% %s, worst %s ms",
		      fine_ms(latency->median).text, fine_ms(latency->p99).text,
		      fine_ms(latency->worst).text);
	print(out, "\n");
}

static void print_loop(struct stalls *stalls, const struct view *view,
		       uint32_t index)
{
	const struct loop *loop = loop_at(&stalls->cycles, index);
	unsigned limit = view->has_rows ? view->rows : STALLS_PER_LOOP;
	unsigned shown = 0;

	print(view->out, "\n");
	print_heading(&stalls->cycles, view->out, loop);
	FOR_EACH_IN(const struct stall, stall, &stalls->cycles.stalls) {
		if (shown == loop->nr_stalls || (limit && shown == limit))
			break;
		if (stall->loop == index) {
			print_stall(stalls, view->out, stall);
			shown++;
		}
	}
	if (shown < loop->nr_stalls)
		print(view->out, "\nand %u shorter; --rows 0 shows all\n",
		      loop->nr_stalls - shown);
}

/* The loop with the longest stall comes first, and those with none last. */
void show_stalls_text(struct extension *self, const struct view *view)
{
	struct stalls *stalls = (struct stalls *)self;
	const struct cycles *cycles = &stalls->cycles;
	bool *shown = profile_alloc(view->profile, cycles->loops.count + 1,
				    sizeof(*shown));

	FOR_EACH_IN(const struct stall, stall, &cycles->stalls) {
		if (!shown[stall->loop])
			print_loop(stalls, view, stall->loop);
		shown[stall->loop] = true;
	}
	for (uint32_t index = 0; index < cycles->loops.count; index++)
		if (!shown[index])
			print_loop(stalls, view, index);
	if (!cycles->loops.count) {
		print(view->out, "\n");
		print_line(
			view->out,
			"no stalls: no thread went through %d cycles, and so none has a usual length; record for longer%s",
			FEWEST_CYCLES,
			stalls->history.has_spans ? ", or give --deadline MS" :
						    "");
	}
	psample_free(&view->profile->memory, shown);
}
