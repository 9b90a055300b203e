#include "events.h"

/* A deferred count's .event is this, plus its number in the capture. */
enum {
	DEFERRED = MAX_EVENTS
};

/* By its name; or else the like event of an earlier capture. */
static struct event *find_event(struct profile *profile,
				const struct event *wanted)
{
	struct event *like = NULL;

	FOR_EACH_EVENT(event, profile) {
		if (event->name == wanted->name)
			return event;
		if (!like && event->last_capture != profile->nr_captures &&
		    same_unit(event, wanted))
			like = event;
	}
	return like;
}

static void declare(struct capture_events *events, unsigned number,
		    const struct event *wanted)
{
	struct profile *profile = events->profile;
	struct event *event = find_event(profile, wanted);

	if (!event && profile->nr_events == MAX_EVENTS) {
		events->refusal =
			"it takes the events past the limit of 16; report fewer captures at once";
		return;
	}
	if (!event) {
		event = &profile->events[profile->nr_events++];
		*event = *wanted;
		event->rank = UNRANKED;
	}
	event->mixed |= event->name != wanted->name ||
			event->frequency != wanted->frequency ||
			event->period != wanted->period;
	event->last_capture = profile->nr_captures;
	events->by_number[number].event = event;
	events->by_number[number].period = wanted->period;
}

void events_declare(struct capture_events *events, unsigned number,
		    const struct field *at)
{
	struct event event = {
		.name = profile_string(events->profile,
				       at[PSAMPLE_HEADER_EVENT].text,
				       at[PSAMPLE_HEADER_EVENT].size),
		.frequency = at[PSAMPLE_HEADER_FREQUENCY].number,
		.period = at[PSAMPLE_HEADER_PERIOD].number,
		.flags = (uint32_t)at[PSAMPLE_HEADER_FLAGS].number,
	};

	if (is_clock(&event) && !event.period && event.frequency)
		event.period = 1000000000 / event.frequency;
	events->declared = (number ? events->declared : 0) | 1u << number;
	declare(events, number, &event);
}

unsigned events_clock(const struct capture_events *events)
{
	for (unsigned number = 0; number < MAX_CAPTURE_EVENTS; number++)
		if (events->declared >> number & 1 &&
		    events->by_number[number].event &&
		    is_clock(events->by_number[number].event))
			return number;
	return 0;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

void events_weigh(struct capture_events *events, unsigned number,
		  struct count *count)
{
	struct profile *profile = events->profile;
	struct event *event = events->by_number[number].event;
	uint64_t period = events->by_number[number].period;
	uint64_t room = MAX_WEIGHT - profile->recorded_weight;

	if (!count->weight && count->count)
		count->weight = period > room / count->count ?
					UINT64_MAX :
					period * count->count;
	if (count->weight > room) {
		events->refusal =
			"it takes the samples' weight past the limit of 2^62; report fewer captures at once";
		return;
	}
	if (!event || !count->weight) {
		count->event = (uint16_t)(DEFERRED + number);
		events->has_deferred = true;
		return;
	}
	count->event = (uint16_t)(event - profile->events);
	profile->recorded_weight += count->weight;
	if (count->count)
		event->unit =
			count->weight % count->count ?
				1 :
				common_divisor(count->weight / count->count,
					       event->unit);
}

/* What has lost its header is taken to be like the captures before it. */
static void guess_event(struct capture_events *events, unsigned number)
{
	struct event guess = { .name = profile_string(events->profile, "", 0) };

	FOR_EACH_EVENT(event, events->profile)
		if (event->rank == number)
			guess = *event;
	declare(events, number, &guess);
}

static void weigh_deferred(struct capture_events *events, uint64_t average)
{
	struct psample_table *counts = &events->profile->counts;

	for (uint32_t id = counts->array.count; id && !events->refusal; id--) {
		struct count count =
			*(struct count *)psample_table_at(counts, id);
		unsigned number = count.event - (unsigned)DEFERRED;

		if (count.event < DEFERRED)
			continue;
		if (!events->by_number[number].event)
			guess_event(events, number);
		if (!events->by_number[number].period)
			events->by_number[number].period =
				PSAMPLE_MAX(average, 1);
		events_weigh(events, number, &count);
		psample_table_remove(counts, id);
		add_count(counts, &count);
	}
}

/* The last header's events come first; only captures that share it add up. */
static void rank_events(struct capture_events *events)
{
	const struct event *own = events->by_number[0].event, *first = NULL;

	FOR_EACH_EVENT(event, events->profile)
		if (!event->rank)
			first = event;
	if (first && own->rank == UNRANKED)
		events->refusal = profile_format(
			events->profile,
			"it samples %s, which cannot be added to %s; report them apart",
			own->name, first->name);
	for (unsigned number = MAX_CAPTURE_EVENTS; !first && number--;)
		if (events->declared >> number & 1)
			events->by_number[number].event->rank = number;
}

void events_end(struct capture_events *events, uint64_t average)
{
	if (events->has_deferred)
		weigh_deferred(events, average);
	if (events->declared & 1 && !events->refusal)
		rank_events(events);
}
