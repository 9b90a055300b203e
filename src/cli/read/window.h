/* The window of time that --time asks for. */
#ifndef READ_WINDOW_H
#define READ_WINDOW_H

#include "profile.h"

static inline bool has_window(const struct profile *profile)
{
	return profile->from || profile->to != UINT64_MAX;
}

static inline bool in_window(const struct profile *profile, uint64_t time)
{
	return time >= profile->from && time < profile->to;
}

/* A time of the first run, or of no end, on the board's CLOCK_MONOTONIC. */
static inline uint64_t monotonic(const struct profile *profile, uint64_t time)
{
	return time == UINT64_MAX ? time :
				    profile->recording.monotonic_start + time;
}

/* If the window is on that clock, sets .from and .to for this run. */
void place_window(struct profile *profile, const struct recording *recording);

/*
 * The sampling periods, of @period nanoseconds, that end in the window between
 * two times. Windows that meet share out every period.
 */
uint64_t periods_in_window(const struct profile *profile, uint64_t start,
			   uint64_t end, uint64_t period);

/*
 * Once the captures are read: whether the window was taken as seconds of the
 * run, yet only fits as monotonic times. It warns if it fits as both.
 */
bool meant_monotonic(struct profile *profile);

#endif
