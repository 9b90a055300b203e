/* perf.data in file mode, little-endian, with a record for every sample. */
#include <linux/perf_event.h>
#include <sys/stat.h>

#include "bytes.h"
#include "cli/cli.h"
#include "cli/views/views.h"
#include "space.h"

enum {
	HEADER_SIZE = 104,
	ATTRIBUTE_SIZE = 112, /* which every perf since 4.1 reads */
	SECTION_SIZE = 16,
	FINISHED_ROUND = 68,
	MAX_SAMPLES = 100000000
};

enum feature {
	HOSTNAME = 3,
	OSRELEASE = 4,
	ARCH = 6,
	NRCPUS = 7,
	EVENT_DESC = 12
};

static const enum feature features[] = { HOSTNAME, OSRELEASE, ARCH, NRCPUS,
					 EVENT_DESC };

static const struct thread kernel = { .pid = UINT32_MAX };

/*
 * The board's kernel appears as a module, so that this machine's never lends it
 * names. perf complains unless there is a kernel too: here is one with no code.
 * perf script still lays this machine's symbols from there on, so it is far
 * off.
 */
static const struct mapping no_kernel = { .path = "[kernel.kallsyms]_stext",
					  .start = NO_KERNEL_START,
					  .offset = NO_KERNEL_START,
					  .size = 1 };

/* What perf has been told of a thread, or of a module in a process. */
struct told {
	uint32_t pid, tid, module;
	/* The key ends here. */
	const char *name;
};

struct writer {
	struct profile *profile;
	struct output *out; /* NULL while the data is only being measured */
	struct space space;
	struct psample_table told;
	struct bytes bytes, body;
	struct psample_array
		counts; /* of all events, by time; .event is perf's ID */
	uint64_t size, time;
	unsigned nr_events;
	bool has_stacks;
};

static void put_padded(struct bytes *bytes, const char *text)
{
	size_t size = strlen(text);

	put_bytes(bytes, text, size);
	put_zeros(bytes, 8 - size % 8);
}

static void put_string(struct bytes *bytes, const char *text)
{
	put_integer(bytes, (strlen(text) | 7) + 1, 4);
	put_padded(bytes, text);
}

/*
 * The profile's events have the IDs from 1. Waiting follows as an event of its
 * own, so that the counts of samples stay exact; it gives NULL.
 */
static const struct event *event_of(const struct writer *writer, unsigned id)
{
	return id <= writer->profile->nr_events ?
		       &writer->profile->events[id - 1] :
		       NULL;
}

static void put_attribute(const struct writer *writer, struct bytes *bytes,
			  unsigned id)
{
	const struct event *event = event_of(writer, id);
	/* The bits of mmap, comm and sample_id_all. */
	const uint64_t flags = 1 << 8 | 1 << 9 | 1 << 18;

	put_integer(bytes, PERF_TYPE_SOFTWARE, 4);
	put_integer(bytes, ATTRIBUTE_SIZE, 4);
	put_integer(bytes,
		    event ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK,
		    8);
	put_integer(bytes,
		    sample_weight(event ? event : writer->profile->event), 8);
	put_integer(bytes,
		    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			    PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
			    PERF_SAMPLE_PERIOD |
			    (writer->has_stacks ? PERF_SAMPLE_CALLCHAIN : 0),
		    8);
	put_integer(bytes, PERF_FORMAT_ID, 8);
	put_integer(bytes, flags, 8);
	put_zeros(bytes, ATTRIBUTE_SIZE - 48);
}

static void end_record(struct writer *writer, unsigned type, unsigned misc)
{
	uint32_t size = 8 + writer->body.array.count;

	writer->size += size;
	if (!writer->out) {
		writer->body.array.count = 0;
		return;
	}
	put_integer(&writer->bytes, type, 4);
	put_integer(&writer->bytes, misc, 2);
	put_integer(&writer->bytes, size, 2);
	flush_bytes(&writer->bytes, writer->out);
	flush_bytes(&writer->body, writer->out);
}

static void put_task(struct writer *writer, const struct thread *thread)
{
	put_integer(&writer->body, thread->pid, 4);
	put_integer(&writer->body, thread->tid, 4);
}

/* No two records share a time, so no reader's sorting can reorder them. */
static void put_moment(struct writer *writer, const struct thread *thread,
		       uint32_t cpu)
{
	put_task(writer, thread);
	put_integer(&writer->body, ++writer->time, 8);
	put_integer(&writer->body, cpu, 8);
}

static void end_side_record(struct writer *writer, unsigned type, unsigned misc,
			    const struct thread *thread)
{
	put_moment(writer, thread, 0);
	put_integer(&writer->body, 1, 8); /* the first event's ID */
	end_record(writer, type, misc);
}

static bool is_news(struct writer *writer, struct told news)
{
	struct told *told = table_item(&writer->told, &news);

	if (told->name == news.name)
		return false;
	told->name = news.name;
	return true;
}

static void tell_name(struct writer *writer, const struct thread *thread)
{
	if (!is_news(writer, (struct told){ thread->pid, thread->tid, 0,
					    thread->comm }))
		return;
	put_task(writer, thread);
	put_padded(&writer->body, thread->comm);
	end_side_record(writer, PERF_RECORD_COMM, 0, thread);
}

static unsigned mode_of(const struct profile *profile, uint32_t module)
{
	return is_kernel(module_at(profile, module)) ? PERF_RECORD_MISC_KERNEL :
						       PERF_RECORD_MISC_USER;
}

static void put_mapping(struct writer *writer, const struct thread *thread,
			const struct mapping *mapping)
{
	unsigned mode = thread == &kernel ? PERF_RECORD_MISC_KERNEL :
					    PERF_RECORD_MISC_USER;

	put_task(writer, thread);
	put_integer(&writer->body, mapping->start, 8);
	put_integer(&writer->body, mapping->size, 8);
	put_integer(&writer->body, mapping->offset, 8);
	put_padded(&writer->body, mapping->path);
	end_side_record(writer, PERF_RECORD_MMAP, mode, thread);
}

static void tell_mapping(struct writer *writer, const struct thread *thread,
			 uint32_t module)
{
	const struct mapping *mapping = &writer->space.mappings[module];

	if (is_kernel(module_at(writer->profile, module)))
		thread = &kernel;
	if (is_news(writer,
		    (struct told){ thread->pid, 0, module, mapping->path }))
		put_mapping(writer, thread, mapping);
}

/* Innermost first, with a marker wherever kernel or user frames begin. */
static void make_chain(struct writer *writer, const struct count *count,
		       struct bytes *chain)
{
	const struct profile *profile = writer->profile;
	unsigned last_mode = 0;

	chain->array.count = 0;
	for (uint32_t id = count->stack; id;
	     id = stack_at(profile, id)->caller) {
		uint32_t frame = stack_at(profile, id)->frame;
		uint32_t module = frame_at(profile, frame)->module;
		unsigned mode = mode_of(profile, module);

		tell_mapping(writer, thread_at(profile, count->thread), module);
		/* A record's size has 16 bits. */
		if (chain->array.count > 64000)
			break;
		if (mode != last_mode)
			put_integer(chain,
				    mode == PERF_RECORD_MISC_KERNEL ?
					    PERF_CONTEXT_KERNEL :
					    PERF_CONTEXT_USER,
				    8);
		last_mode = mode;
		put_integer(chain, writer->space.addresses[frame], 8);
	}
}

static void put_samples(struct writer *writer, const struct count *count,
			const struct bytes *chain)
{
	const struct profile *profile = writer->profile;
	uint32_t frame = stack_at(profile, count->stack)->frame;
	uint64_t weight = count->weight;
	struct bytes *body = &writer->body;

	for (uint64_t left = count->count; left; left--) {
		uint64_t period = weight / left;

		weight -= period;
		put_integer(body, count->event, 8);
		put_integer(body, writer->space.addresses[frame], 8);
		put_moment(writer, thread_at(profile, count->thread),
			   count->cpu);
		put_integer(body, period, 8);
		if (writer->has_stacks) {
			put_integer(body, chain->array.count / 8, 8);
			put_bytes(body, chain->array.items, chain->array.count);
		}
		end_record(writer, PERF_RECORD_SAMPLE,
			   mode_of(profile, frame_at(profile, frame)->module));
	}
}

static void put_data(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	struct bytes chain = { .profile = writer->profile };
	uint64_t round = 0;

	writer->size = writer->time = 0;
	psample_table_clear(&writer->told);
	put_mapping(writer, &kernel, &no_kernel);
	FOR_EACH_IN(const struct count, count, &writer->counts) {
		writer->time = PSAMPLE_MAX(writer->time, count->time * 1000);
		tell_name(writer, thread_at(profile, count->thread));
		make_chain(writer, count, &chain);
		put_samples(writer, count, &chain);
		/* This lets a reader empty its queue. */
		if (writer->size >> 20 != round)
			end_record(writer, FINISHED_ROUND, 0);
		round = writer->size >> 20;
	}
	end_record(writer, FINISHED_ROUND, 0);
	free_bytes(&chain);
}

static void put_section(struct bytes *bytes, uint64_t start, uint64_t size)
{
	put_integer(bytes, start, 8);
	put_integer(bytes, size, 8);
}

/* The header, the events' IDs and their attributes. Returns their size. */
static uint64_t put_header(struct writer *writer)
{
	const uint64_t entry_size = ATTRIBUTE_SIZE + SECTION_SIZE;
	uint64_t attributes = HEADER_SIZE + 8 * writer->nr_events;
	uint64_t data = attributes + entry_size * writer->nr_events, bits = 0;
	struct bytes *bytes = &writer->bytes;

	put_bytes(bytes, "PERFILE2", 8);
	put_integer(bytes, HEADER_SIZE, 8);
	put_integer(bytes, entry_size, 8);
	put_section(bytes, attributes, data - attributes);
	put_section(bytes, data, writer->size);
	put_section(bytes, 0, 0);
	for (size_t i = 0; i < PSAMPLE_COUNT(features); i++)
		bits |= 1u << features[i];
	put_integer(bytes, bits, 8);
	put_zeros(bytes, 24);
	for (unsigned event = 1; event <= writer->nr_events; event++)
		put_integer(bytes, event, 8);
	for (unsigned event = 1; event <= writer->nr_events; event++) {
		put_attribute(writer, bytes, event);
		put_section(bytes, HEADER_SIZE + 8 * (event - 1), 8);
	}
	flush_bytes(bytes, writer->out);
	return data;
}

static void put_feature(struct writer *writer, enum feature feature)
{
	const struct recording *recording = &writer->profile->recording;
	uint64_t nr_cpus = PSAMPLE_MIN(recording->nr_cpus, MAX_CPUS);
	struct bytes *body = &writer->body;

	switch (feature) {
	case HOSTNAME:
		put_string(body, recording->host);
		break;
	case OSRELEASE:
		put_string(body, recording->release);
		break;
	case ARCH:
		put_string(body, recording->machine);
		break;
	case NRCPUS:
		nr_cpus = PSAMPLE_MAX(nr_cpus, writer->profile->cpus.count);
		put_integer(body, nr_cpus, 4); /* present */
		put_integer(body, nr_cpus, 4); /* online */
		break;
	case EVENT_DESC:
		put_integer(body, writer->nr_events, 4);
		put_integer(body, ATTRIBUTE_SIZE, 4);
		for (unsigned event = 1; event <= writer->nr_events; event++) {
			put_attribute(writer, body, event);
			put_integer(body, 1, 4); /* IDs */
			put_string(body, event_of(writer, event) ?
						 event_of(writer, event)->name :
						 "off-cpu");
			put_integer(body, event, 8);
		}
	}
}

static void put_features(struct writer *writer, uint64_t start)
{
	start += PSAMPLE_COUNT(features) * SECTION_SIZE;
	for (size_t i = 0; i < PSAMPLE_COUNT(features); i++) {
		uint32_t before = writer->body.array.count;

		put_feature(writer, features[i]);
		put_section(&writer->bytes, start + before,
			    writer->body.array.count - before);
	}
	flush_bytes(&writer->bytes, writer->out);
	flush_bytes(&writer->body, writer->out);
}

static int compare_times(const void *left, const void *right)
{
	const struct count *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) :
				    COMPARE(a->thread, b->thread);
}

/* Returns how many samples they are. */
static uint64_t gather_counts(struct writer *writer)
{
	struct profile *profile = writer->profile;
	uint64_t nr_samples = 0;

	writer->nr_events = profile->nr_events;
	FOR_EACH_EVENT(event, profile) {
		FOR_EACH_IN(const struct count, count, &event->counts) {
			struct count *copy = profile_append(
				profile, &writer->counts, sizeof(*copy));

			*copy = *count;
			copy->event =
				(uint16_t)(1 +
					   (is_waiting(count) ?
						    profile->nr_events :
						    (uint32_t)(event -
							       profile->events)));
			writer->nr_events =
				PSAMPLE_MAX(writer->nr_events, copy->event);
			nr_samples += count->count;
		}
	}
	psample_sort(writer->counts.items, writer->counts.count,
		     sizeof(struct count), compare_times);
	return nr_samples;
}

static const char *regular_file(const struct output *out)
{
	struct stat status;

	if (out->path && !lstat(out->path, &status) && S_ISREG(status.st_mode))
		return out->path;
	return NULL;
}

void show_perf(const struct view *view)
{
	struct profile *profile = view->profile;
	struct writer writer = {
		.profile = profile,
		.bytes.profile = profile,
		.body.profile = profile,
		.has_stacks = profile->recording.flags & PSAMPLE_FLAG_STACKS,
	};
	uint64_t data;

	if (gather_counts(&writer) > MAX_SAMPLES)
		die(STATUS_FAILURE,
		    "perf's format needs a record for each sample, and these pass the limit of %d; select a part with --time, or use --format pprof",
		    MAX_SAMPLES);
	TABLE_INIT(&writer.told, profile, struct told, module);
	space_init(&writer.space, profile, regular_file(view->out));
	/* The header has the data's size, and the output may be a pipe. */
	put_data(&writer);
	writer.out = view->out;
	data = put_header(&writer);
	put_data(&writer);
	put_features(&writer, data + writer.size);
	space_free(&writer.space);
	psample_array_free(&profile->memory, &writer.counts);
	psample_table_free(&writer.told);
	free_bytes(&writer.bytes);
	free_bytes(&writer.body);
}
