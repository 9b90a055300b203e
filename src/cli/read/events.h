/* The events of one capture, and the weights that they give its counts. */
#ifndef READ_EVENTS_H
#define READ_EVENTS_H

#include "chunks.h"
#include "profile.h"

enum {
	MAX_CAPTURE_EVENTS = 8
};

struct capture_events {
	struct profile *profile;
	struct {
		struct event *event; /* NULL until it has been declared */
		uint64_t period;
	} by_number[MAX_CAPTURE_EVENTS];
	unsigned declared; /* the last epoch's, as a set of numbers */
	bool has_deferred; /* counts that wait for events_end() */
	const char *refusal;
};

/* Takes the fields of a header, whose event is number 0, or of a V chunk. */
void events_declare(struct capture_events *events, unsigned number,
		    const struct field *at);

/*
 * Sets the count's .event, and its .weight if that is 0. Where the capture has
 * not yet told them, they are left for events_end().
 */
void events_weigh(struct capture_events *events, unsigned number,
		  struct count *count);

/* The number of the first clock, which also counts waits; or else 0. */
unsigned events_clock(const struct capture_events *events);

/* After its last epoch; a sample of unknown weight gets @average. */
void events_end(struct capture_events *events, uint64_t average);

#endif
