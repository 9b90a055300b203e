#include "summary.h"

uint64_t stacks_walked(const struct profile *profile)
{
	uint64_t count = 0;

	for (int i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		count += profile->stats[PSAMPLE_STAT_OUTCOMES + i];
	return count;
}

uint64_t cpu_time(const struct profile *profile, const struct cpu *cpu)
{
	uint64_t samples = samples_in(cpu->samples);
	uint64_t lost = profile->stats[PSAMPLE_STAT_LOST];

	/* Time without a sample is idle, unless its sample went missing. */
	if (profile->damaged || profile->stats[PSAMPLE_STAT_THROTTLED] ||
	    lost > cpu->periods)
		return samples;
	return PSAMPLE_MAX(samples, cpu->periods - lost);
}

static const char *describe_counts(struct profile *profile)
{
	const struct run *run = &profile->run;
	const char *rate = "";

	if (run->frequency && !profile->mixed)
		rate = profile_format(profile, " at %llu Hz",
				      ULL(run->frequency));
	else if (run->period && !profile->mixed)
		rate = profile_format(profile, ", one every %llu,",
				      ULL(run->period));
	return profile_format(
		profile,
		"%llu samples of %s%s in %s s, %llu lost, %llu throttled",
		ULL(samples_in(profile->selected)),
		*run->event ? run->event : "an unknown event", rate,
		seconds(profile->elapsed).text,
		ULL(profile->stats[PSAMPLE_STAT_LOST]),
		ULL(profile->stats[PSAMPLE_STAT_THROTTLED]));
}

/* The reasons come in falling order; those under 1% are left to the JSON. */
static const char **describe_stacks(struct profile *profile, const char **line)
{
	uint64_t left[PSAMPLE_NR_OUTCOMES], all = stacks_walked(profile);

	if (!all)
		return line;
	memcpy(left, profile->stats + PSAMPLE_STAT_OUTCOMES, sizeof(left));
	*line++ = profile_format(profile, "%s of user stacks are whole",
				 share(left[PSAMPLE_STACK_WHOLE], all).text);
	for (bool first = true;; first = false) {
		enum psample_outcome worst = PSAMPLE_STACK_COPY_TOO_SMALL;

		for (enum psample_outcome i = worst; i < PSAMPLE_NR_OUTCOMES;
		     i++)
			if (left[i] > left[worst])
				worst = i;
		if (!left[worst] || (!first && left[worst] < all / 100))
			return line;
		*line++ = profile_format(profile, "%s stop short: %s",
					 share(left[worst], all).text,
					 psample_outcome_text(worst));
		left[worst] = 0;
	}
}

unsigned summarize(struct profile *profile, const char **lines)
{
	const uint64_t *counts = profile->selected;
	const struct run *run = &profile->run;
	uint64_t all = all_in(counts);
	const char **line = lines;

	if (profile->nr_captures > 1)
		*line++ = profile_format(profile, "%u captures, merged",
					 profile->nr_captures);
	else if (*run->command || *run->release)
		*line++ = profile_format(profile, "%.200s%s(%s%sLinux %s %s)",
					 run->command, *run->command ? " " : "",
					 run->host, *run->host ? ", " : "",
					 run->release, run->machine);
	*line++ = describe_counts(profile);
	if (run->flags & PSAMPLE_FLAG_FLIGHT && profile->last)
		*line++ = profile_format(
			profile, "a flight recording of seconds %s to %s",
			seconds(profile->first).text,
			seconds(profile->last).text);
	if (all != profile->recorded)
		*line++ = profile_format(
			profile,
			"selected: %s of all, between %s and %s s; shares are of these",
			share(all, profile->recorded).text,
			seconds(PSAMPLE_MIN(profile->first, profile->last))
				.text,
			seconds(profile->last).text);
	if (waiting_in(counts))
		*line++ = profile_format(
			profile,
			"%llu periods of waiting: %s running, %s blocked, %s preempted",
			ULL(waiting_in(counts)),
			share(samples_in(counts), all).text,
			share(counts[PSAMPLE_STATE_BLOCKED], all).text,
			share(counts[PSAMPLE_STATE_PREEMPTED], all).text);
	return (unsigned)(describe_stacks(profile, line) - lines);
}

static void print_cpus(struct output *out, const struct profile *profile)
{
	print(out, "\n%5s %8s %8s %8s\n", "CPU", "User", "Kernel", "Idle");
	FOR_EACH(const struct cpu, cpu, &profile->cpus) {
		uint64_t user = cpu->samples[PSAMPLE_STATE_USER];
		uint64_t kernel = cpu->samples[PSAMPLE_STATE_KERNEL];
		uint64_t time = cpu_time(profile, cpu);

		print(out, "%5u %8s %8s %8s\n", cpu->number,
		      share(user, time).text, share(kernel, time).text,
		      share(time - user - kernel, time).text);
	}
	if (!period_ns(&profile->run))
		print_line(out, "These are shares of events, not of time.");
	if (profile->doubtful_idle)
		print_line(
			out,
			"The kernel's functions have no names here, so Idle may include interrupts.");
}

void print_warnings(struct output *out, const struct profile *profile)
{
	for (uint32_t i = 0; i < profile->nr_warnings; i++) {
		print_colour(out, YELLOW);
		print_line(out, "warning: %s", profile->warnings[i]);
		print_colour(out, "");
	}
}

void print_summary(struct output *out, struct profile *profile)
{
	const char *lines[MAX_SUMMARY_LINES];
	unsigned count = summarize(profile, lines);

	print_warnings(out, profile);
	for (unsigned i = 0; i < count; i++)
		print_line(out, "%s", lines[i]);
	if (profile->run.flags & PSAMPLE_FLAG_WHOLE_CPUS)
		print_cpus(out, profile);
}

static unsigned print_share(const struct view *view, const char *title,
			    bool is_title, uint64_t count)
{
	unsigned width = (unsigned)PSAMPLE_MAX(strlen(title), 7);

	print(view->out, "%*s ", (int)width,
	      is_title ? title :
			 share(count, all_in(view->profile->selected)).text);
	return width + 1;
}

unsigned print_shares(const struct view *view, const struct weight *self,
		      const struct weight *total)
{
	static const char *const titles[] = { "Running", "Blocked",
					      "Preempted" };
	const struct profile *profile = view->profile;
	unsigned used = 0;

	if (!total)
		print_colour(view->out, BOLD);
	if (self)
		used += print_share(view, "Self", !total, sum(self));
	used += print_share(view, "Total", !total, total ? sum(total) : 0);
	for (int i = 0; waiting_in(profile->selected) && i < NR_ACTIVITIES; i++)
		used += print_share(view, titles[i], !total,
				    total ? total->of[i] : 0);
	return used;
}
