/*
 * --trigger: guesses each thread's cycles as they pass. Like report --stalls,
 * it takes the wait that a thread most often returns to as the end of a cycle.
 */
#include <unistd.h>

#include "lib/capture/capture.h"
#include "record.h"

enum {
	NR_PLACES = 4,
	FEWEST_CYCLES = 10,
	/* Counts are halved here, so that a thread can change its habits. */
	LONGEST_MEMORY = 1024
};

/* A stack in which a thread blocks. Times are nanoseconds. */
struct place {
	uint32_t hash, count;
	uint32_t occasions; /* a burst of waits is but a few */
	uint64_t time, last_occasion;
};

struct habits {
	uint32_t tid, home;
	uint64_t cycle_start; /* or 0 */
	uint64_t overdue;     /* the start of the last one that was */
	struct place places[NR_PLACES];
};

struct guesser {
	struct psample_stage stage;
	struct psample_trigger *trigger;
	struct psample_table threads;
	uint64_t patience; /* with a cycle that does not end */
	uint32_t own_pid;
};

/* Of its frames in user space; never 0. */
static uint32_t hash_stack(const struct psample_record *record)
{
	uint32_t hash = 0;

	for (unsigned i = record->depth; i--;) {
		const struct psample_frame *frame = &record->frames[i];
		unsigned kind = psample_module_of(frame->module)->kind;

		if (kind == PSAMPLE_KIND_KERNEL && hash)
			break;
		hash = (hash * 0x9e3779b1 + 2 * (uint32_t)frame->address) | 1;
	}
	return hash;
}

static void visit_place(struct habits *habits, uint32_t hash,
			const struct psample_record *record, uint64_t gap)
{
	struct place *place = habits->places;

	for (struct place *other = place; other < habits->places + NR_PLACES;
	     other++)
		if (other->hash == hash ||
		    (place->hash != hash &&
		     other->occasions < place->occasions))
			place = other;
	if (place->hash != hash)
		*place = (struct place){ .hash = hash };
	place->time += record->time - record->interval->start;
	place->count += !record->interval->unfinished;
	if (record->interval->unfinished ||
	    record->time < place->last_occasion + gap)
		return;
	place->last_occasion = record->time;
	if (++place->occasions < LONGEST_MEMORY)
		return;
	for (place = habits->places; place < habits->places + NR_PLACES;
	     place++) {
		place->occasions /= 2;
		place->time /= 2;
	}
}

/* Of the places that are about the most frequent, the one with most time. */
static uint32_t find_home(const struct habits *habits)
{
	const struct place *places = habits->places, *home = NULL;
	uint32_t most = 0;

	for (unsigned i = 0; i < NR_PLACES; i++)
		most = PSAMPLE_MAX(most, places[i].occasions);
	for (unsigned i = 0; i < NR_PLACES; i++)
		if (4 * places[i].occasions >= 3 * most &&
		    (!home || places[i].time > home->time))
			home = &places[i];
	return home && home->count >= FEWEST_CYCLES ? home->hash : 0;
}

static void follow_wait(struct guesser *guesser,
			const struct psample_record *record)
{
	const struct psample_interval *wait = record->interval;
	struct habits *habits =
		psample_table_get(&guesser->threads, &record->tid);
	uint32_t hash = hash_stack(record), home;

	if (!habits)
		return;
	if (hash == habits->home) {
		if (habits->cycle_start)
			psample_judge_cycle(guesser->trigger,
					    habits->cycle_start, wait->start);
		habits->cycle_start = wait->ready < record->time ||
						      !wait->unfinished ?
					      wait->ready :
					      0;
	}
	visit_place(habits, hash, record, guesser->trigger->limit);
	home = find_home(habits);
	if (home != habits->home)
		habits->cycle_start = 0;
	habits->home = home;
}

/* One that may never end is saved while the window still has its start. */
static void judge_open_cycles(struct guesser *guesser, uint64_t now)
{
	struct habits *habits;

	for (uint32_t i = 0;
	     (habits = psample_table_item(&guesser->threads, i)); i++) {
		uint64_t start = habits->cycle_start;

		if (start && start != habits->overdue &&
		    now > start + guesser->patience) {
			psample_judge_cycle(guesser->trigger, start, now);
			habits->overdue = start;
		}
	}
}

static int take(struct psample_stage *stage, struct psample_record *record)
{
	struct guesser *guesser = (struct guesser *)stage;
	struct psample_table *threads = &guesser->threads;
	uint32_t id;

	switch (record->type) {
	case PSAMPLE_RECORD_WAIT:
		if (record->state == PSAMPLE_STATE_BLOCKED &&
		    record->pid != guesser->own_pid)
			follow_wait(guesser, record);
		break;
	case PSAMPLE_RECORD_SLICE:
		judge_open_cycles(guesser, record->time);
		break;
	case PSAMPLE_RECORD_EXIT:
		if ((id = psample_table_find(threads, &record->tid)))
			psample_table_remove(threads, id);
		break;
	case PSAMPLE_RECORD_LOST: /* a cycle's end may have been among them */
	case PSAMPLE_RECORD_CLOSE:
		psample_table_free(threads);
		break;
	default:
		break;
	}
	return 1;
}

void add_cycle_guesser(struct psample_parts *parts)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct guesser *guesser = psample_add_stage(setup, PSAMPLE_AT_TALLY,
						    take, sizeof(*guesser));

	if (guesser && parts->capture) {
		guesser->trigger = &parts->trigger;
		guesser->patience = PSAMPLE_MAX(parts->trigger.limit,
						parts->capture->window / 2);
		guesser->own_pid = (uint32_t)getpid();
		psample_table_init(&guesser->threads, &setup->memory,
				   sizeof(struct habits), sizeof(uint32_t));
	}
}
