/* Turns the frames and counts that were read into what a report is about. */
#include "select.h"

#include "cli/cli.h"
#include "functions.h"
#include "idle.h"
#include "match.h"

static bool wants_number(const char *list, uint32_t number)
{
	return !list || in_numbers(list, number) > 0;
}

bool wants_thread(const struct filter *filter, const struct thread *thread)
{
	return (!filter->comms || lists_name(filter->comms, thread->comm)) &&
	       wants_number(filter->pids, thread->pid) &&
	       wants_number(filter->tids, thread->tid);
}

static bool wants(const struct profile *profile, const struct filter *filter,
		  const struct count *count)
{
	const struct thread *thread = thread_at(profile, count->thread);
	uint32_t owner = is_waiting(count) ?
				 waiting_call(profile, count->stack) :
				 count->stack;

	return function_at(profile, stack_at(profile, owner)->function)
		       ->wanted &&
	       (!filter->states || filter->states >> count->state & 1) &&
	       wants_thread(filter, thread) &&
	       wants_number(filter->cpus, count->cpu);
}

static void add_to(struct totals *totals, const struct count *count)
{
	totals->counts[count->state] += count->count;
	totals->weights[count->state] += count->weight;
}

/* Empties the table into a list for each event. */
static void deal_counts(struct profile *profile, const struct filter *filter)
{
	FOR_EACH(const struct count, count, &profile->counts) {
		struct event *event = &profile->events[count->event];

		if (count->state != STATE_UNSAMPLED)
			event->recorded += count->weight;
		else if (count->cpu == NO_CPU ||
			 wants_number(filter->cpus, count->cpu))
			event->unsampled += count->weight;
		if (count->state != STATE_OUTSIDE)
			profile_push(profile, &event->counts, count,
				     sizeof(*count));
	}
	psample_table_free(&profile->counts);
}

static int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return a->rank != b->rank ? COMPARE(a->rank, b->rank) :
				    strcmp(a->name, b->name);
}

static void order_events(struct profile *profile)
{
	struct event *events = profile->events;

	if (!profile->nr_events)
		events[profile->nr_events++].name = "";
	psample_sort(events, profile->nr_events, sizeof(*events),
		     compare_events);
	/* An event that was silent, and was replaced, is not worth a column. */
	for (struct event *last = events + profile->nr_events - 1;
	     last > events && last->rank == UNRANKED && !last->recorded &&
	     !last->unsampled;
	     last--)
		profile->nr_events--;
}

/* Its modifiers may be left out. */
static struct event *choose_event(struct profile *profile, const char *name)
{
	struct event *like = NULL;
	const char *names = NULL;

	FOR_EACH_EVENT(event, profile) {
		size_t size =
			(size_t)(event_modifiers(event->name) - event->name);

		if (!name || !strcmp(event->name, name))
			return event;
		if (!like && !strncmp(event->name, name, size) && !name[size])
			like = event;
		names = names ? profile_format(profile, "%s, %s", names,
					       event->name) :
				event->name;
	}
	if (!like)
		die(STATUS_FAILURE,
		    "no event '%s' was recorded; give --event one of: %s", name,
		    names);
	return like;
}

/*
 * The recorder accounts for busy time that has no samples, so the rest of a
 * CPU's time is idle, unless the capture shows that its account falls short.
 */
static void explain_silence(const struct profile *profile, struct cpu *cpu)
{
	const struct event *event = profile->event;
	uint64_t known = running_in(cpu->sampled.weights) + cpu->unsampled;
	uint64_t silent =
		cpu->elapsed * 1000 - PSAMPLE_MIN(known, cpu->elapsed * 1000);
	uint64_t lost = profile->stats[PSAMPLE_STAT_LOST], doubtful = 0;

	if (!is_clock(event))
		return;
	if (profile->damaged || event->flags & PSAMPLE_FLAG_NO_KERNEL)
		doubtful = silent;
	else if (!event->unsampled)
		doubtful =
			profile->stats[PSAMPLE_STAT_THROTTLED] ||
					lost > silent / sample_weight(event) ?
				silent :
				lost * sample_weight(event);
	cpu->unsampled += doubtful;
	cpu->tickless = silent - doubtful;
}

static void add_to_cpu(struct profile *profile, const struct count *count)
{
	if (count->state != STATE_UNSAMPLED && !is_waiting(count))
		add_to(&profile_cpu(profile, count->cpu)->sampled, count);
	if (count->state == STATE_UNSAMPLED && count->cpu != NO_CPU)
		profile_cpu(profile, count->cpu)->unsampled += count->weight;
}

static void filter_counts(struct profile *profile, const struct filter *filter,
			  struct event *event)
{
	struct count *kept = event->counts.items;
	uint32_t nr_kept = 0;

	FOR_EACH_IN(struct count, count, &event->counts) {
		if (event == profile->event)
			add_to_cpu(profile, count);
		if (count->state == STATE_UNSAMPLED)
			continue;
		add_to(&event->unfiltered, count);
		if (!wants(profile, filter, count))
			continue;
		add_to(&event->selected, count);
		/* The first captures were read before we knew how many came. */
		count->thread = profile_thread(
			profile, *thread_at(profile, count->thread));
		kept[nr_kept++] = *count;
	}
	event->counts.count = nr_kept;
}

static void total_frames(struct profile *profile)
{
	FOR_EACH(struct frame, frame, &profile->frames)
		frame->self = 0;
	FOR_EACH_IN(const struct count, count, &profile->event->counts) {
		struct frame *frame = frame_at(
			profile, stack_at(profile, count->stack)->frame);

		frame->self += count->count;
		frame->self_weight += count->weight;
	}
}

static void explain_emptiness(struct profile *profile)
{
	const struct event *event = profile->event;
	uint32_t flags = profile->recording.flags;
	bool is_inside = profile->from < profile->end &&
			 profile->to > profile->begin;

	if (all_in(event->unfiltered.counts))
		profile_warn(
			profile,
			"no sample passes the filters; a report without them shows what there is");
	else if (event->recorded)
		profile_warn(
			profile,
			"no samples in that time; the capture covers seconds %s to %s%s",
			seconds(profile->begin).text,
			seconds(profile->end).text,
			ON_HOST && is_inside && !profile->elapsed &&
					!(flags & PSAMPLE_FLAG_TIMELINE) ?
				", and to select less than a second, record with --timeline" :
				"");
	else if (profile->damaged || profile->nr_warnings || event->unsampled)
		return;
	else if (!ON_HOST || !is_clock(event))
		profile_warn(profile, "no samples of %s", event->name);
	else
		profile_warn(
			profile,
			"no samples: the target hardly ran; record for longer%s",
			flags & (PSAMPLE_FLAG_OFF_CPU |
				 PSAMPLE_FLAG_WHOLE_CPUS |
				 PSAMPLE_FLAG_PTRACE) ?
				"" :
				", or with --off-cpu to see it wait");
}

void profile_select(struct profile *profile, const struct filter *filter)
{
	form_functions(profile, filter);
	deal_counts(profile, filter);
	order_events(profile);
	profile->event = choose_event(profile, filter->event);
	FOR_EACH_EVENT(event, profile) {
		find_interrupt_work(profile, event);
		filter_counts(profile, filter, event);
		if (filter->for_people &&
		    profile->recording.flags & PSAMPLE_FLAG_WHOLE_CPUS)
			detach_interrupts(profile, event);
	}
	for (uint32_t number = 0; number < profile->cpus.count; number++) {
		struct cpu *cpu = profile_cpu(profile, number);

		cpu->is_shown = cpu->last_capture &&
				wants_number(filter->cpus, number);
		explain_silence(profile, cpu);
	}
	if (!(profile->recording.flags & PSAMPLE_FLAG_STACKS))
		drop_callers(profile);
	if (ON_HOST)
		total_frames(profile);
	if (!profile->event->counts.count)
		explain_emptiness(profile);
}
