/* Follows captures chunk by chunk, and accounts for whatever is missing. */
#include "capture.h"

#include "cli/advice.h"
#include "events.h"
#include "extension.h"
#include "intervals.h"
#include "lib/base/format.h"
#include "window.h"

enum {
	/* A sequence number this far behind is a repeat, not a gap. */
	MAX_REPEAT = 4096
};

struct capture {
	bool begun, has_header, has_end;
	struct recording recording;
	struct capture_events events;
	uint16_t sequence, epoch; /* that the next chunk should have */
	uint64_t lost_chunks, stray_bytes;
	uint64_t counted;   /* in C chunks */
	uint64_t announced; /* in E chunks, or in the Z */
	uint64_t reached, elapsed;
	uint64_t stats[PSAMPLE_NR_STATS];
};

struct capture_reader {
	struct profile *profile;
	const char *prefix, *refusal;
	struct epoch epoch;
	struct capture capture;
};

static const char *text_of(struct profile *profile, const struct field *field)
{
	return profile_string(profile, field->text, field->size);
}

static void take_recording(struct capture_reader *reader,
			   const struct field *at)
{
	struct recording *recording = &reader->capture.recording;
	struct profile *profile = reader->profile;

	recording->command = text_of(profile, &at[PSAMPLE_HEADER_COMMAND]);
	recording->release = text_of(profile, &at[PSAMPLE_HEADER_KERNEL]);
	recording->machine = text_of(profile, &at[PSAMPLE_HEADER_MACHINE]);
	recording->host = text_of(profile, &at[PSAMPLE_HEADER_HOST]);
	recording->cpu_list = text_of(profile, &at[PSAMPLE_HEADER_CPU_LIST]);
	recording->version = at[PSAMPLE_HEADER_VERSION].number;
	recording->id = at[PSAMPLE_HEADER_RUN].number;
	recording->flags = (uint32_t)at[PSAMPLE_HEADER_FLAGS].number;
	recording->nr_cpus = at[PSAMPLE_HEADER_CPUS].number;
	recording->date = at[PSAMPLE_HEADER_DATE].number;
	recording->monotonic_start = at[PSAMPLE_HEADER_UPTIME].number * 1000;
}

static void begin_capture(struct capture_reader *reader)
{
	struct psample_cursor nothing = { 0 };
	struct fields fields;

	get_fields(&nothing, &fields);
	reader->capture = (struct capture){ .begun = true,
					    .events.profile = reader->profile };
	take_recording(reader, fields.at);
	reader->epoch.orphans = 0;
	reader->profile->nr_captures++;
}

static void warn_of_damage(struct capture_reader *reader)
{
	const struct capture *capture = &reader->capture;
	struct profile *profile = reader->profile;
	uint64_t orphans = reader->epoch.orphans;
	bool damaged =
		capture->lost_chunks || capture->stray_bytes || orphans ||
		capture->announced > capture->counted ||
		(capture->has_end && capture->announced != capture->counted);

	profile->damaged |= damaged || !capture->has_end ||
			    !capture->has_header;
	if (!capture->has_end)
		profile_warn(
			profile,
			"%sthe capture is cut short: whatever followed its first %s s is missing",
			reader->prefix, seconds(capture->reached).text);
	if (!capture->has_header)
		profile_warn(
			profile,
			"%sthe capture's header is lost, so its event and rate are unknown",
			reader->prefix);
	if (!damaged)
		return;
	profile_warn(
		profile,
		"%sthe capture is damaged (chunks lost: %llu, bytes unreadable: %llu): %s%llu samples are missing, %llu are charged to [damaged], and names may be missing",
		reader->prefix, ULL(capture->lost_chunks),
		ULL(capture->stray_bytes), capture->has_end ? "" : "at least ",
		ULL(capture->announced -
		    PSAMPLE_MIN(capture->counted, capture->announced)),
		ULL(orphans));
}

static void merge_recording(struct capture_reader *reader)
{
	const struct recording *own = &reader->capture.recording;
	struct recording *all = &reader->profile->recording;

	if (!all->version)
		*all = *own;
	all->flags |= own->flags;
}

/* Version 1 kept only the sum of the weights. */
static void end_events(struct capture_reader *reader)
{
	struct capture *capture = &reader->capture;
	struct capture_events *events = &capture->events;
	uint64_t samples = capture->stats[PSAMPLE_STAT_SAMPLES];
	uint64_t weight = capture->stats[PSAMPLE_STAT_EVENTS];
	struct event *event = events->by_number[0].event;

	if (capture->recording.version == 1 && event &&
	    !events->by_number[0].period && samples > 1 && weight > samples) {
		event->averaged = true;
		profile_warn(
			reader->profile,
			"%sthis version 1 capture has no weights, so its shares follow time and not %s; record it again with this psample",
			reader->prefix, event->name);
	}
	events_end(events, samples ? weight / samples : 1);
	if (!reader->refusal)
		reader->refusal = events->refusal;
}

static void note_cpu(struct profile *profile, uint32_t number)
{
	profile_cpu(profile, number)->last_capture = profile->nr_captures;
}

/* An idle CPU whose tick has stopped may give no sample, but time passes. */
static void credit_cpus(struct capture_reader *reader)
{
	const struct recording *recording = &reader->capture.recording;
	struct profile *profile = reader->profile;

	if (!(recording->flags & PSAMPLE_FLAG_WHOLE_CPUS))
		return;
	for (uint32_t cpu = 0; *recording->cpu_list && cpu < MAX_CPUS; cpu++)
		if (in_numbers(recording->cpu_list, cpu) > 0)
			note_cpu(profile, cpu);
	FOR_EACH_IN(struct cpu, cpu, &profile->cpus)
		if (cpu->last_capture == profile->nr_captures)
			cpu->elapsed += reader->capture.elapsed;
}

static void end_capture(struct capture_reader *reader)
{
	struct capture *capture = &reader->capture;
	struct profile *profile = reader->profile;

	if (!capture->begun)
		return;
	capture->begun = false;
	epoch_end(&reader->epoch);
	warn_of_damage(reader);
	merge_recording(reader);
	end_events(reader);
	credit_cpus(reader);
	if (!ON_HOST && has_window(profile) &&
	    capture->recording.flags & PSAMPLE_FLAG_OFF_CPU)
		profile_warn(profile,
			     "only the host build cuts waits to --time");
	if (ON_HOST && capture->stats[PSAMPLE_STAT_DROPPED_INTERVALS])
		profile_warn(
			profile,
			"%s%llu waits or spans are missing; unless another warning says why, record with more memory",
			reader->prefix,
			ULL(capture->stats[PSAMPLE_STAT_DROPPED_INTERVALS]));
	profile->elapsed += capture->elapsed;
	for (unsigned key = 0; key < PSAMPLE_NR_STATS; key++)
		profile->stats[key] += capture->stats[key];
}

/*
 * Moves the clock over a slice. Without a timeline, a slice lies in the window
 * if its middle does, so that windows that meet share out every sample.
 */
static bool pass_slice(struct capture_reader *reader, uint64_t start,
		       uint64_t end)
{
	struct capture *capture = &reader->capture;
	struct profile *profile = reader->profile;
	bool inside = in_window(profile, (start + end) / 2);

	profile->begin = PSAMPLE_MIN(profile->begin, start);
	profile->end = PSAMPLE_MAX(profile->end, end);
	start = PSAMPLE_MAX(start, capture->reached);
	capture->reached = PSAMPLE_MAX(end, capture->reached);
	if (capture->recording.flags & PSAMPLE_FLAG_TIMELINE) {
		start = PSAMPLE_MAX(start, profile->from);
		end = PSAMPLE_MIN(end, profile->to);
	} else if (!inside) {
		return false;
	}
	if (start < end) {
		capture->elapsed += end - start;
		profile->first = PSAMPLE_MIN(profile->first, start);
		profile->last = PSAMPLE_MAX(profile->last, end);
	}
	return inside;
}

static uint64_t get_time(struct psample_cursor *cur)
{
	uint64_t time = psample_get_uleb(cur);

	cur->failed |= time > MAX_TIME;
	return time;
}

static bool check_cpu(struct capture_reader *reader, uint32_t cpu)
{
	if (cpu >= MAX_CPUS)
		reader->refusal =
			"it has more CPUs than the limit of 8192; record fewer with -C";
	return cpu < MAX_CPUS;
}

/* The labels of a group that this reader knows, by key. */
struct labels {
	uint64_t of[PSAMPLE_LABEL_TIMES + 1];
};

static struct labels get_labels(struct psample_cursor *cur, uint32_t count)
{
	struct labels labels = { 0 };

	for (; count && !cur->failed; count--) {
		uint64_t key = psample_get_uleb(cur);
		uint64_t value = psample_get_uleb(cur);

		if (key < PSAMPLE_COUNT(labels.of))
			labels.of[key] = value;
	}
	cur->failed |= labels.of[PSAMPLE_LABEL_EVENT] >= MAX_CAPTURE_EVENTS;
	return labels;
}

static void take_count(struct capture_reader *reader, unsigned event,
		       const struct count *read, bool wanted)
{
	struct profile *profile = reader->profile;
	struct count count = { .state = STATE_OUTSIDE,
			       .count = read->count,
			       .weight = read->weight };

	if (count.count > MAX_COUNT - profile->recorded) {
		reader->refusal =
			"it takes the samples past the limit of 2^40; report fewer captures at once";
		return;
	}
	profile->recorded += count.count;
	reader->capture.counted += count.count;
	if (wanted)
		count = *read;
	events_weigh(&reader->capture.events, event, &count);
	add_count(count.state < NR_STATES ? &reader->epoch.counts :
					    &profile->counts,
		  &count);
}

static void show_count(struct capture_reader *reader, unsigned event,
		       struct count count, uint64_t time)
{
	const struct capture_events *events = &reader->capture.events;

	count.time = time;
	if (!count.weight)
		count.weight = count.count * events->by_number[event].period;
	FOR_EACH_EXTENSION(extension, reader->profile)
		if (extension->read_count && event == events_clock(events))
			extension->read_count(extension, &reader->epoch,
					      &count);
}

/* Adds the part of a wait that lies in the window; all of it was counted. */
static void take_wait(struct capture_reader *reader, struct count count,
		      uint64_t start, uint64_t end)
{
	unsigned event = events_clock(&reader->capture.events);
	uint64_t period = reader->capture.events.by_number[event].period;

	count.count = periods_in_window(reader->profile, start, end, period);
	count.weight = 0;
	if (reader->profile->keep_times)
		count.time = PSAMPLE_MIN(end, reader->profile->to);
	if (!count.count)
		return;
	take_count(reader, event, &count, true);
	reader->capture.counted -= count.count;
	reader->capture.events.by_number[event].event->recorded -=
		count.count * period;
}

static void read_waits(struct capture_reader *reader, struct psample_cursor cur)
{
	const struct interval *wait;
	struct intervals waits;

	intervals_begin(&waits, &cur);
	while (!reader->refusal && (wait = next_interval(&waits))) {
		uint64_t start = waits.end - wait->length;
		uint64_t ready = wait->of[PSAMPLE_INTERVAL_PREEMPTED] ?
					 start :
					 waits.end - wait->latency;
		struct count count = {
			.thread = wait->of[PSAMPLE_INTERVAL_THREAD],
			.stack = wait->of[PSAMPLE_INTERVAL_STACK],
			.cpu = wait->of[PSAMPLE_INTERVAL_CPU],
			.span = wait->of[PSAMPLE_INTERVAL_SPAN],
			.state = PSAMPLE_STATE_BLOCKED
		};

		take_wait(reader, count, start, ready);
		count.state = PSAMPLE_STATE_PREEMPTED;
		take_wait(reader, count, ready, waits.end);
	}
}

/* A timeline without intervals counts each wait at its end. */
static void take_timed_count(struct capture_reader *reader, unsigned event,
			     struct count count, uint64_t time)
{
	uint64_t period = reader->capture.events.by_number[event].period;
	uint64_t length = count.count * period / 1000;
	bool is_cut = ON_HOST && is_waiting(&count) &&
		      has_window(reader->profile);

	show_count(reader, event, count, time);
	take_count(reader, event, &count,
		   !is_cut && in_window(reader->profile, time));
	if (is_cut &&
	    !(reader->capture.recording.flags & PSAMPLE_FLAG_INTERVALS))
		take_wait(reader, count, time - PSAMPLE_MIN(length, time),
			  time);
}

static void read_group(struct capture_reader *reader,
		       struct psample_cursor *cur, uint64_t start, bool wanted)
{
	struct profile *profile = reader->profile;
	struct count count = { 0 };
	struct labels labels;
	unsigned event;
	uint32_t state;
	uint64_t time;

	count.thread = get_id(cur);
	count.cpu = get_id(cur);
	state = get_id(cur);
	time = start + get_time(cur);
	labels = get_labels(cur, state / 8);
	count.state = state % 8;
	if (ON_HOST)
		count.span = (uint32_t)labels.of[PSAMPLE_LABEL_SPAN];
	cur->failed |= count.state >= NR_STATES;
	if (cur->failed || !check_cpu(reader, count.cpu))
		return;
	event = (unsigned)labels.of[PSAMPLE_LABEL_EVENT];
	if (!is_waiting(&count))
		note_cpu(profile, count.cpu);
	for (uint32_t code; !reader->refusal && (code = get_id(cur));) {
		count.stack =
			code / 2 +
			(labels.of[PSAMPLE_LABEL_TIMES] ? 0 : count.stack);
		count.count = code & 1 ? psample_get_uleb(cur) : 1;
		/* A sample stands for at least the event that caused it. */
		if (labels.of[PSAMPLE_LABEL_WEIGHTS]) {
			count.weight = psample_get_uleb(cur);
			count.weight = PSAMPLE_MAX(count.weight, count.count);
		}
		if (labels.of[PSAMPLE_LABEL_TIMES])
			time += get_time(cur) * labels.of[PSAMPLE_LABEL_TIMES];
		if (ON_HOST && profile->keep_times)
			count.time = time;
		cur->failed |= !count.count || time > MAX_TIME;
		if (cur->failed)
			return;
		if (reader->capture.recording.flags & PSAMPLE_FLAG_TIMELINE)
			take_timed_count(reader, event, count, time);
		else
			take_count(reader, event, &count, wanted);
	}
}

static void read_shortfall(struct capture_reader *reader,
			   struct psample_cursor *cur, bool wanted)
{
	struct count count = { .state = STATE_UNSAMPLED };
	uint32_t event = get_id(cur);

	count.cpu = get_id(cur) - 1;
	count.weight = psample_get_uleb(cur);
	cur->failed |= event >= MAX_CAPTURE_EVENTS;
	if (cur->failed || !wanted || !count.weight)
		return;
	if (count.cpu != NO_CPU && check_cpu(reader, count.cpu))
		note_cpu(reader->profile, count.cpu);
	take_count(reader, event, &count, true);
}

/* C and U chunks both start with their slice's time. */
static void read_counts(struct capture_reader *reader, struct chunk *chunk)
{
	struct psample_cursor *cur = &chunk->payload;
	uint64_t start = get_time(cur);
	uint64_t length = get_time(cur);
	bool wanted = !cur->failed && pass_slice(reader, start, start + length);

	while (psample_more(cur) && !reader->refusal)
		if (chunk->kind == PSAMPLE_CHUNK_COUNTS)
			read_group(reader, cur, start, wanted);
		else
			read_shortfall(reader, cur, wanted);
}

static void read_event(struct capture_reader *reader,
		       struct psample_cursor *cur)
{
	struct fields fields;
	uint64_t number;

	get_fields(cur, &fields);
	number = fields.at[PSAMPLE_EVENT_NUMBER].number;
	cur->failed |= !number || number >= MAX_CAPTURE_EVENTS;
	if (!cur->failed)
		events_declare(&reader->capture.events, (unsigned)number,
			       fields.at);
}

/* The mini build gives some causes without their remedies. */
static const char *with_remedies(struct capture_reader *reader, unsigned code,
				 const char *cause)
{
	const struct event *event = reader->capture.events.by_number[0].event;
	uint32_t flags = reader->capture.recording.flags;
	char text[ADVICE_SIZE];

	psample_format(text, sizeof(text), "%s", cause);
	add_rarer_remedies(
		text, code,
		IS_RECORD | IS_SAMPLING |
			(flags & PSAMPLE_FLAG_WHOLE_CPUS ? HAS_CPU_TARGET : 0) |
			(flags & PSAMPLE_FLAG_OFF_CPU ? HAS_OFF_CPU : 0) |
			(event && !event->frequency ? HAS_PERIOD : 0));
	return profile_format(reader->profile, "%s", text);
}

static void read_diagnostic(struct capture_reader *reader,
			    struct psample_cursor *cur)
{
	struct fields fields;
	const char *text;
	unsigned code;

	get_fields(cur, &fields);
	if (cur->failed)
		return;
	code = (unsigned)fields.at[PSAMPLE_DIAGNOSTIC_CODE].number;
	text = text_of(reader->profile, &fields.at[PSAMPLE_DIAGNOSTIC_TEXT]);
	if (ON_HOST && reader->capture.recording.flags & PSAMPLE_FLAG_MINI)
		text = with_remedies(reader, code, text);
	profile_diagnose(reader->profile, code, text);
}

/* An E adds a slice's figures; a Z has their sums, whatever was lost. */
static void read_figures(struct capture_reader *reader,
			 struct psample_cursor *cur, bool is_end)
{
	struct capture *capture = &reader->capture;
	const struct profile *profile = reader->profile;
	struct fields fields;
	const struct field *at = fields.at;
	uint64_t start, end;
	bool wanted;

	get_fields(cur, &fields);
	start = at[PSAMPLE_STAT_START].number;
	end = at[PSAMPLE_STAT_END].number;
	cur->failed |= !is_end && (start > end || end > MAX_TIME);
	if (cur->failed)
		return;
	if (is_end) {
		capture->has_end = true;
		capture->announced = 0;
		wanted = !has_window(profile);
		if (wanted)
			memset(capture->stats, 0, sizeof(capture->stats));
	} else {
		wanted = pass_slice(reader, start, end);
	}
	capture->announced += at[PSAMPLE_STAT_SAMPLES].number +
			      at[PSAMPLE_STAT_WAITING].number;
	for (unsigned key = 0; wanted && key < PSAMPLE_NR_STATS; key++)
		capture->stats[key] += at[key].number;
}

/* False if the header is malformed, or of a version that we cannot read. */
static bool read_header(struct capture_reader *reader,
			struct psample_cursor *cur, struct fields *fields)
{
	uint64_t version;

	get_fields(cur, fields);
	version = fields->at[PSAMPLE_HEADER_VERSION].number;
	if (version > PSAMPLE_FORMAT_VERSION)
		reader->refusal = profile_format(
			reader->profile,
			"it has capture format version %llu, and this psample reads up to version %d; use a newer psample",
			ULL(version), PSAMPLE_FORMAT_VERSION);
	return !cur->failed && !reader->refusal;
}

/* Each extension reads the payload from its start. */
static void extend(struct epoch *epoch, struct chunk *chunk)
{
	FOR_EACH_EXTENSION(extension, epoch->profile) {
		struct chunk copy = *chunk;

		if (chunk->kind && strchr(extension->kinds, chunk->kind))
			extension->read(extension, epoch, &copy);
		chunk->payload.failed |= copy.payload.failed;
	}
}

static void read_payload(struct capture_reader *reader, struct chunk *chunk)
{
	struct psample_cursor *cur = &chunk->payload;
	struct epoch *epoch = &reader->epoch;

	switch (chunk->kind) {
	case PSAMPLE_CHUNK_WARNING:
		profile_warn(reader->profile, "%.*s", (int)cur->end,
			     (const char *)cur->data);
		break;
	case PSAMPLE_CHUNK_DIAGNOSTIC:
		read_diagnostic(reader, cur);
		break;
	case PSAMPLE_CHUNK_EVENT:
		read_event(reader, cur);
		break;
	case PSAMPLE_CHUNK_THREADS:
		epoch_read_threads(epoch, cur);
		break;
	case PSAMPLE_CHUNK_MODULE:
		epoch_read_module(epoch, cur);
		break;
	case PSAMPLE_CHUNK_FRAMES:
		epoch_read_frames(epoch, cur);
		break;
	case PSAMPLE_CHUNK_NAMES:
		epoch_read_names(epoch, cur);
		break;
	case PSAMPLE_CHUNK_STACKS:
		epoch_read_stacks(epoch, cur);
		break;
	case PSAMPLE_CHUNK_SPAN_NAMES:
		if (ON_HOST)
			epoch_read_spans(epoch, cur);
		break;
	case PSAMPLE_CHUNK_COUNTS:
	case PSAMPLE_CHUNK_UNSAMPLED:
		read_counts(reader, chunk);
		break;
	case PSAMPLE_CHUNK_WAITS:
		if (ON_HOST && has_window(reader->profile))
			read_waits(reader, *cur);
		extend(epoch, chunk);
		break;
	case PSAMPLE_CHUNK_SLICE:
	case PSAMPLE_CHUNK_END:
		extend(epoch, chunk);
		read_figures(reader, cur, chunk->kind == PSAMPLE_CHUNK_END);
		break;
	default:
		extend(epoch, chunk);
	}
}

static void read_chunk(struct capture_reader *reader, struct chunk *chunk,
		       uint64_t skipped)
{
	struct capture *capture = &reader->capture;
	struct fields header;
	bool is_header = chunk->kind == PSAMPLE_CHUNK_HEADER &&
			 read_header(reader, &chunk->payload, &header);
	uint16_t gap;

	/* Captures may follow one another, as cat joins them. */
	if (is_header &&
	    ((!chunk->sequence && capture->sequence) ||
	     (capture->has_header &&
	      header.at[PSAMPLE_HEADER_RUN].number != capture->recording.id))) {
		capture->stray_bytes += skipped;
		skipped = 0;
		end_capture(reader);
	}
	/* Past an end, this can only be the next capture, its header lost. */
	if (capture->has_end && chunk->sequence == 1)
		end_capture(reader);
	if (!capture->begun)
		begin_capture(reader);
	capture->stray_bytes += skipped;
	gap = (uint16_t)(chunk->sequence - capture->sequence);
	if (capture->has_end ||
	    (gap > UINT16_MAX - MAX_REPEAT && capture->has_header)) {
		capture->stray_bytes += PSAMPLE_CHUNK_HEAD +
					chunk->payload.end + PSAMPLE_CHUNK_TAIL;
		return;
	}
	capture->lost_chunks += gap;
	capture->sequence = (uint16_t)(chunk->sequence + 1);
	if (is_header || chunk->epoch != capture->epoch)
		epoch_end(&reader->epoch);
	capture->epoch = chunk->epoch;
	if (is_header) {
		take_recording(reader, header.at);
		place_window(reader->profile, &capture->recording);
		events_declare(&capture->events, 0, header.at);
		capture->has_header = true;
	}
	read_payload(reader, chunk);
	capture->lost_chunks += chunk->payload.failed != 0;
}

const char *profile_read(struct profile *profile, struct chunks *chunks,
			 const char *prefix)
{
	struct capture_reader reader = { .profile = profile, .prefix = prefix };
	struct chunk chunk;

	epoch_init(&reader.epoch, profile);
	reader.epoch.recording = &reader.capture.recording;
	while (!reader.refusal && !reader.capture.events.refusal &&
	       next_chunk(chunks, &chunk)) {
		read_chunk(&reader, &chunk, chunks->skipped);
		chunks->skipped = 0;
	}
	if (!reader.capture.begun && chunks->bad_checksums < MAX_BAD_CHECKSUMS)
		return "it is cut short or damaged, and no part of it is whole; copy or record it again";
	/* The half chunk at a cut is no further damage. */
	if (reader.capture.has_end ||
	    chunks->skipped > PSAMPLE_CHUNK_HEAD + PSAMPLE_MAX_PAYLOAD +
				      PSAMPLE_CHUNK_TAIL)
		reader.capture.stray_bytes += chunks->skipped;
	end_capture(&reader);
	if (chunks->bad_checksums == MAX_BAD_CHECKSUMS)
		return "it has more damaged chunks than the limit of 20000; copy or record it again";
	if (reader.epoch.too_deep)
		return "it has a stack deeper than the limit of 4096 frames, which psample never writes; record it again";
	return reader.refusal;
}
