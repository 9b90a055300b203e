#include "window.h"

static OUT_OF_LINE uint64_t since(uint64_t start, uint64_t time)
{
	return time == UINT64_MAX ? time : time - PSAMPLE_MIN(time, start);
}

void place_window(struct profile *profile, const struct recording *recording)
{
	if (!profile->monotonic_to)
		return;
	profile->from =
		since(recording->monotonic_start, profile->monotonic_from);
	profile->to = since(recording->monotonic_start, profile->monotonic_to);
}

uint64_t periods_in_window(const struct profile *profile, uint64_t start,
			   uint64_t end, uint64_t period)
{
	start = PSAMPLE_MAX(start, profile->from);
	end = PSAMPLE_MIN(end, profile->to);
	return start < end && period ?
		       end * 1000 / period - start * 1000 / period :
		       0;
}

/* An open end fits anything, so the other must lie in the capture. */
static bool fits(const struct profile *profile, uint64_t origin)
{
	uint64_t begin = origin + profile->begin, end = origin + profile->end;

	if (!profile->from)
		return profile->to > begin && profile->to <= end;
	if (profile->to == UINT64_MAX)
		return profile->from >= begin && profile->from < end;
	return profile->from < end && profile->to > begin;
}

bool meant_monotonic(struct profile *profile)
{
	uint64_t origin = profile->recording.monotonic_start;

	if (profile->monotonic_to || !origin || !fits(profile, origin))
		return false;
	if (!fits(profile, 0))
		return true;
	profile_warn(
		profile,
		"--time was taken as seconds of the run; for the board's monotonic times, write --time @FROM,TO");
	return false;
}
