#include "summary.h"

#include "cli/outcomes.h"

OUT_OF_LINE uint64_t stacks_walked(const struct profile *profile)
{
	uint64_t count = 0;

	for (int i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		count += profile->stats[PSAMPLE_STAT_OUTCOMES + i];
	return count;
}

OUT_OF_LINE uint64_t samples_worth(const struct event *event, uint64_t weight)
{
	return quotient(weight, sample_weight(event));
}

const char *weight_text(struct profile *profile, const struct event *event,
			uint64_t weight)
{
	if (is_clock(event))
		return profile_format(profile, "%s ms", in_ms(weight).text);
	return profile_format(profile, "%llu %s", ULL(weight), event->name);
}

/* The first event's line also has what holds for them all. */
static const char *describe_samples(struct profile *profile,
				    const struct event *event)
{
	const char *text =
		profile_format(profile, "%llu samples of %s",
			       ULL(running_in(event->selected.counts)),
			       *event->name ? event->name : "an unknown event");
	bool is_first = event == profile->events;

	if (event->frequency && !event->mixed)
		text = profile_format(profile, "%s at %llu Hz", text,
				      ULL(event->frequency));
	else if (event->period && !event->mixed)
		text = profile_format(profile, "%s, one every %llu%s", text,
				      ULL(event->period), is_first ? "," : "");
	if (is_first)
		text = profile_format(
			profile, "%s in %s s, %llu lost, %llu throttled", text,
			seconds(profile->elapsed).text,
			ULL(profile->stats[PSAMPLE_STAT_LOST]),
			ULL(profile->stats[PSAMPLE_STAT_THROTTLED]));
	if (ON_HOST && !is_clock(event) && *event->name)
		text = profile_format(profile, "%s; they stand for %llu events",
				      text,
				      ULL(running_in(event->selected.weights)));
	return text;
}

static const char *describe_unsampled(struct profile *profile,
				      const struct event *event)
{
	const uint64_t *weights = event->unfiltered.weights;
	uint64_t busy =
		weights[PSAMPLE_STATE_USER] + weights[PSAMPLE_STATE_KERNEL];

	return profile_format(
		profile,
		"unsampled: %s, or %s of the %s; the shares leave it out",
		weight_text(profile, event, event->unsampled),
		share(event->unsampled, event->unsampled + busy).text,
		is_clock(event) ? "CPU time" : "events");
}

/* Only what the recording's own command line shows to apply. */
static const char *remedy(const struct recording *recording,
			  enum psample_outcome outcome)
{
	const char *flags = strstr(recording->command, " record ");

	if (flags && outcome == PSAMPLE_STACK_COPY_TOO_SMALL &&
	    !strstr(flags, ",655") && !(recording->flags & PSAMPLE_FLAG_PTRACE))
		return "; try --call-graph dwarf,65528";
	return "";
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
		*line++ = profile_format(
			profile, "%s stop short: %s%s",
			share(left[worst], all).text, outcome_text(worst),
			ON_HOST ? remedy(&profile->recording, worst) : "");
		left[worst] = 0;
	}
}

unsigned summarize(struct profile *profile, const char **lines)
{
	const uint64_t *weights = profile->event->selected.weights;
	const struct recording *recording = &profile->recording;
	uint64_t all = all_in(weights);
	const char **line = lines;

	if (profile->nr_captures > 1)
		*line++ = profile_format(profile, "%u captures, merged",
					 profile->nr_captures);
	else if (*recording->command || *recording->release)
		*line++ = profile_format(
			profile, "%.200s%s(%s%sLinux %s %s)",
			recording->command, *recording->command ? " " : "",
			recording->host, *recording->host ? ", " : "",
			recording->release, recording->machine);
	FOR_EACH_EVENT(event, profile) {
		*line++ = describe_samples(profile, event);
		if (event->unsampled)
			*line++ = describe_unsampled(profile, event);
	}
	if (profile->event != profile->events)
		*line++ = profile_format(profile, "the shares are of %s",
					 profile->event->name);
	if (recording->flags & PSAMPLE_FLAG_FLIGHT && profile->last)
		*line++ = profile_format(
			profile, "a flight recording of seconds %s to %s",
			seconds(profile->first).text,
			seconds(profile->last).text);
	if (all != profile->event->recorded)
		*line++ = profile_format(
			profile,
			"selected: %s of all, between %s and %s s; shares are of these",
			share(all, profile->event->recorded).text,
			seconds(PSAMPLE_MIN(profile->first, profile->last))
				.text,
			seconds(profile->last).text);
	if (has_waiting(profile))
		*line++ = profile_format(
			profile,
			"%s ms of waiting: %s running, %s blocked, %s preempted",
			in_ms(waiting_in(weights)).text,
			share(running_in(weights), all).text,
			share(weights[PSAMPLE_STATE_BLOCKED], all).text,
			share(weights[PSAMPLE_STATE_PREEMPTED], all).text);
	return (unsigned)(describe_stacks(profile, line) - lines);
}

static void print_cpus(struct output *out, struct profile *profile)
{
	uint64_t tickless = 0;

	print(out,
	      "\n  CPU     User   Kernel      IRQ  Softirq Unsampled     Idle\n");
	for (uint32_t number = 0; number < profile->cpus.count; number++) {
		const struct cpu *cpu = profile_cpu(profile, number);
		const uint64_t *weights = cpu->sampled.weights;
		uint64_t irq = cpu->interrupt_weights[IN_IRQ];
		uint64_t softirq = cpu->interrupt_weights[IN_SOFTIRQ];
		uint64_t all =
			running_in(weights) + cpu->unsampled + cpu->tickless;

		if (!cpu->is_shown)
			continue;
		print(out, "%5u %8s %8s %8s %8s %9s %8s\n", number,
		      share(weights[PSAMPLE_STATE_USER], all).text,
		      share(weights[PSAMPLE_STATE_KERNEL] - irq - softirq, all)
			      .text,
		      share(irq, all).text, share(softirq, all).text,
		      share(cpu->unsampled, all).text,
		      share(weights[PSAMPLE_STATE_IDLE] + cpu->tickless, all)
			      .text);
		tickless =
			PSAMPLE_MAX(tickless, hundredths(cpu->tickless, all));
	}
	if (!is_clock(profile->event))
		print_line(out, "These are shares of events, not of time.");
	if (ON_HOST && profile->recording.version == 1 && tickless >= 100)
		print_line(
			out,
			"In a version 1 capture, Idle includes any busy time that gave no samples.");
	if (profile->doubtful_idle)
		print_line(
			out,
			"The kernel's functions have no names here, so Idle may include interrupts.");
}

/* Where whole CPUs were not sampled, only a large share is worth a word. */
static void print_handlers(struct output *out, struct profile *profile)
{
	uint64_t all = running_in(profile->event->unfiltered.weights);
	bool whole_cpus = profile->recording.flags & PSAMPLE_FLAG_WHOLE_CPUS;

	FOR_EACH(const struct handler, handler, &profile->handlers)
		if (handler->count >= 10 &&
		    handler->weight >= all / (whole_cpus ? 50 : 10))
			print_line(out,
				   "%s of the samples are in the %s handler %s",
				   share(handler->weight, all).text,
				   context_name(handler->context),
				   handler->name);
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
	if (profile->recording.flags & PSAMPLE_FLAG_WHOLE_CPUS)
		print_cpus(out, profile);
	if (ON_HOST)
		print_handlers(out, profile);
}
