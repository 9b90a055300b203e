/* Follows captures chunk by chunk, and accounts for whatever is missing. */
#include "capture.h"

#include "epoch.h"

enum {
	/* A sequence number this far behind is a repeat, not a gap. */
	MAX_REPEAT = 4096
};

#define MAX_TIME (UINT64_C(1) << 50)

struct capture {
	bool begun, has_header, has_end;
	struct run run;
	uint16_t sequence, epoch; /* that the next chunk should have */
	uint64_t lost_chunks, stray_bytes;
	uint64_t counted;   /* in C chunks */
	uint64_t announced; /* in E chunks, or in the Z */
	uint64_t reached, elapsed;
	uint64_t stats[PSAMPLE_NR_STATS];
};

struct reader {
	struct profile *profile;
	const char *prefix, *refusal;
	struct epoch epoch;
	struct capture capture;
};

static bool in_window(const struct profile *profile, uint64_t time)
{
	return time >= profile->from && time < profile->to;
}

static struct run run_from(struct profile *profile, const struct field *at)
{
#define TEXT(key) profile_string(profile, at[key].text, at[key].size)
	return (struct run){ .event = TEXT(PSAMPLE_HEADER_EVENT),
			     .command = TEXT(PSAMPLE_HEADER_COMMAND),
			     .release = TEXT(PSAMPLE_HEADER_KERNEL),
			     .machine = TEXT(PSAMPLE_HEADER_MACHINE),
			     .host = TEXT(PSAMPLE_HEADER_HOST),
			     .cpu_list = TEXT(PSAMPLE_HEADER_CPU_LIST),
			     .id = at[PSAMPLE_HEADER_RUN].number,
			     .frequency = at[PSAMPLE_HEADER_FREQUENCY].number,
			     .period = at[PSAMPLE_HEADER_PERIOD].number,
			     .flags = at[PSAMPLE_HEADER_FLAGS].number,
			     .nr_cpus = at[PSAMPLE_HEADER_CPUS].number,
			     .date = at[PSAMPLE_HEADER_DATE].number };
#undef TEXT
}

static void begin_capture(struct reader *reader)
{
	struct psample_cursor nothing = { 0 };
	struct fields fields;

	get_fields(&nothing, &fields);
	reader->capture = (struct capture){ .begun = true };
	reader->capture.run = run_from(reader->profile, fields.at);
	reader->epoch.orphans = 0;
	reader->profile->nr_captures++;
}

static void warn_of_damage(struct reader *reader)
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

/* Counts add up only if they count the same thing. */
static void merge_run(struct reader *reader)
{
	struct profile *profile = reader->profile;
	const struct run *run = &reader->capture.run;
	struct run *all = &profile->run;

	if (!all->event || !*all->event) {
		*all = *run;
		return;
	}
	if (!reader->capture.has_header)
		return;
	if (!same_unit(all, run))
		reader->refusal = profile_format(
			profile,
			"it samples %s, which cannot be added to %s; report them apart",
			run->event, all->event);
	if (run->event != all->event || run->frequency != all->frequency ||
	    run->period != all->period) {
		profile->mixed = true;
		profile_warn(
			profile,
			"the captures differ in event or rate, yet each sample counts once; report them apart for true shares");
	}
	all->flags |= run->flags;
}

static void note_cpu(struct profile *profile, uint32_t number)
{
	struct cpu *cpu = table_item(&profile->cpus, &number);

	cpu->last_capture = profile->nr_captures;
}

/* An idle CPU whose tick has stopped may give no sample, but time passes. */
static void credit_cpus(struct reader *reader)
{
	const struct run *run = &reader->capture.run;
	struct profile *profile = reader->profile;
	uint64_t period = period_ns(run);

	if (!(run->flags & PSAMPLE_FLAG_WHOLE_CPUS))
		return;
	for (uint32_t cpu = 0; *run->cpu_list && cpu < MAX_CPUS; cpu++)
		if (in_numbers(run->cpu_list, cpu) > 0)
			note_cpu(profile, cpu);
	FOR_EACH(struct cpu, cpu, &profile->cpus)
		if (period && cpu->last_capture == profile->nr_captures)
			cpu->periods += reader->capture.elapsed * 1000 / period;
}

static void end_capture(struct reader *reader)
{
	struct capture *capture = &reader->capture;
	struct profile *profile = reader->profile;

	if (!capture->begun)
		return;
	capture->begun = false;
	epoch_end(&reader->epoch);
	warn_of_damage(reader);
	merge_run(reader);
	credit_cpus(reader);
	profile->elapsed += capture->elapsed;
	for (unsigned key = 0; key < PSAMPLE_NR_STATS; key++)
		profile->stats[key] += capture->stats[key];
}

/*
 * Moves the clock over a slice. Without a timeline, a slice lies in the window
 * if its middle does, so that windows that meet share out every sample.
 */
static bool pass_slice(struct reader *reader, uint64_t start, uint64_t end)
{
	struct capture *capture = &reader->capture;
	struct profile *profile = reader->profile;
	bool inside = in_window(profile, (start + end) / 2);

	start = PSAMPLE_MAX(start, capture->reached);
	capture->reached = PSAMPLE_MAX(end, capture->reached);
	if (capture->run.flags & PSAMPLE_FLAG_TIMELINE) {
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

static void read_group(struct reader *reader, struct psample_cursor *cur,
		       uint64_t start, bool wanted)
{
	struct profile *profile = reader->profile;
	struct count count = { 0 };
	uint64_t time;

	count.thread = get_id(cur);
	count.cpu = get_id(cur);
	count.state = get_id(cur);
	time = start + get_time(cur);
	cur->failed |= count.state > PSAMPLE_STATE_PREEMPTED;
	if (cur->failed)
		return;
	if (count.cpu >= MAX_CPUS) {
		reader->refusal =
			"it has more CPUs than the limit of 8192; record fewer with -C";
		return;
	}
	if (reader->capture.run.flags & PSAMPLE_FLAG_TIMELINE)
		wanted = in_window(profile, time);
	if (profile->keep_times)
		count.time = time;
	if (count.state <= PSAMPLE_STATE_IDLE)
		note_cpu(profile, count.cpu);
	for (uint32_t code; (code = get_id(cur));) {
		count.stack += code / 2;
		count.count = code & 1 ? psample_get_uleb(cur) : 1;
		cur->failed |= !count.count;
		if (cur->failed)
			return;
		if (count.count > MAX_COUNT - profile->recorded) {
			reader->refusal =
				"it takes the samples past the limit of 2^40; report fewer captures at once";
			return;
		}
		profile->recorded += count.count;
		reader->capture.counted += count.count;
		if (wanted)
			add_count(&reader->epoch.counts, &count);
	}
}

static void read_counts(struct reader *reader, struct psample_cursor *cur)
{
	uint64_t start = get_time(cur);
	uint64_t length = get_time(cur);
	bool wanted = !cur->failed && pass_slice(reader, start, start + length);

	while (psample_more(cur) && !reader->refusal)
		read_group(reader, cur, start, wanted);
}

/* An E adds a slice's figures; a Z has their sums, whatever was lost. */
static void read_figures(struct reader *reader, struct psample_cursor *cur,
			 bool is_end)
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
		wanted = !profile->from && profile->to == UINT64_MAX;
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
static bool read_header(struct reader *reader, struct psample_cursor *cur,
			struct run *run)
{
	struct fields fields;
	uint64_t version;

	get_fields(cur, &fields);
	version = fields.at[PSAMPLE_HEADER_VERSION].number;
	*run = run_from(reader->profile, fields.at);
	if (version > PSAMPLE_FORMAT_VERSION)
		reader->refusal = profile_format(
			reader->profile,
			"it has capture format version %llu, and this psample reads up to version %d; use a newer psample",
			ULL(version), PSAMPLE_FORMAT_VERSION);
	return !cur->failed && !reader->refusal;
}

static void read_payload(struct reader *reader, struct chunk *chunk)
{
	struct psample_cursor *cur = &chunk->payload;
	struct epoch *epoch = &reader->epoch;

	switch (chunk->kind) {
	case PSAMPLE_CHUNK_WARNING:
		profile_warn(reader->profile, "%.*s", (int)cur->end,
			     (const char *)cur->data);
		break;
	case PSAMPLE_CHUNK_THREADS:
		epoch_read_threads(epoch, cur);
		break;
	case PSAMPLE_CHUNK_MODULE:
		epoch_read_module(epoch, cur, reader->capture.run.release);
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
	case PSAMPLE_CHUNK_COUNTS:
		read_counts(reader, cur);
		break;
	case PSAMPLE_CHUNK_SLICE:
	case PSAMPLE_CHUNK_END:
		read_figures(reader, cur, chunk->kind == PSAMPLE_CHUNK_END);
		break;
	default:
		break;
	}
}

static void read_chunk(struct reader *reader, struct chunk *chunk,
		       uint64_t skipped)
{
	struct capture *capture = &reader->capture;
	struct run run;
	bool is_header = chunk->kind == PSAMPLE_CHUNK_HEADER &&
			 read_header(reader, &chunk->payload, &run);
	uint16_t gap;

	/* Captures may follow one another, as cat joins them. */
	if (is_header && ((!chunk->sequence && capture->sequence) ||
			  (capture->has_header && run.id != capture->run.id))) {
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
		capture->run = run;
		capture->has_header = true;
	}
	read_payload(reader, chunk);
	capture->lost_chunks += chunk->payload.failed != 0;
}

const char *profile_read(struct profile *profile, struct chunks *chunks,
			 const char *prefix)
{
	struct reader reader = { .profile = profile, .prefix = prefix };
	struct chunk chunk;

	epoch_init(&reader.epoch, profile);
	while (!reader.refusal && next_chunk(chunks, &chunk)) {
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
