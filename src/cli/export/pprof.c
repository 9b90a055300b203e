/* pprof's profile.proto, in a gzip file of stored blocks. */
#include "bytes.h"
#include "cli/views/views.h"
#include "extent.h"

/* The fields of a Profile; those of its parts are named where they are put. */
enum {
	SAMPLE_TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING_TABLE,
	TIME_NANOS = 9,
	DURATION_NANOS,
	PERIOD_TYPE,
	PERIOD,
	COMMENT,
	DEFAULT_SAMPLE_TYPE
};

enum {
	MAX_BLOCK = 65535
};

/* To pprof, a function in another source file is another function. */
struct source_function {
	const char *name, *file;
};

struct pprof {
	struct profile *profile;
	struct output *out;
	struct psample_table strings, functions;
	/* A Profile, a part of it, and a part of that. */
	struct bytes top, message, inner;
	uint32_t checksum, size; /* of what was written */
};

static void put_varint(struct bytes *bytes, uint64_t value)
{
	for (; value > 127; value >>= 7)
		put_integer(bytes, value | 128, 1);
	put_integer(bytes, value, 1);
}

static void put_number(struct bytes *bytes, unsigned field, uint64_t value)
{
	put_varint(bytes, field << 3);
	put_varint(bytes, value);
}

static void put_nested(struct bytes *bytes, unsigned field, struct bytes *part)
{
	put_varint(bytes, field << 3 | 2);
	put_varint(bytes, part->array.count);
	move_bytes(bytes, part);
}

static void write_block(struct pprof *pprof, const uint8_t *data, uint32_t size,
			bool is_last)
{
	uint8_t head[] = { is_last, (uint8_t)size, (uint8_t)(size >> 8),
			   (uint8_t)~size, (uint8_t)(~size >> 8) };

	put_output(pprof->out, head, sizeof(head));
	put_output(pprof->out, data, size);
	pprof->checksum = psample_crc32(pprof->checksum, data, size);
	pprof->size += size;
}

static void write_blocks(struct pprof *pprof, bool is_last)
{
	const uint8_t *data = pprof->top.array.items;
	uint32_t size = pprof->top.array.count;

	for (; size > MAX_BLOCK; size -= MAX_BLOCK, data += MAX_BLOCK)
		write_block(pprof, data, MAX_BLOCK, false);
	write_block(pprof, data, size, is_last);
	pprof->top.array.count = 0;
}

static void end_message(struct pprof *pprof, unsigned field)
{
	put_nested(&pprof->top, field, &pprof->message);
	if (pprof->top.array.count > MAX_BLOCK / 2)
		write_blocks(pprof, false);
}

/* Equal texts at different addresses merely get an entry each. */
static uint32_t string_id(struct pprof *pprof, const char *text)
{
	return *text ? table_add(&pprof->strings, &text) : 0;
}

static void put_text(struct pprof *pprof, struct bytes *bytes, unsigned field,
		     const char *text)
{
	put_number(bytes, field, string_id(pprof, text));
}

static void put_type(struct pprof *pprof, unsigned field, const char *type,
		     const char *unit)
{
	put_text(pprof, &pprof->message, 1, type);
	put_text(pprof, &pprof->message, 2, unit);
	end_message(pprof, field);
}

static bool waited(const struct event *event)
{
	return waiting_in(event->selected.counts);
}

/* The first clock's weights are "cpu", as in Go's own profiles. */
static const char *weight_type(struct profile *profile,
			       const struct event *event)
{
	FOR_EACH_EVENT(clock, profile)
		if (is_clock(clock))
			return clock == event ? "cpu" : event->name;
	return event->name;
}

static const char *unit_of(const struct event *event)
{
	return is_clock(event) ? "nanoseconds" : "count";
}

/* For each event: its samples, their weight, and that with waiting added. */
static void put_types(struct pprof *pprof)
{
	struct profile *profile = pprof->profile;

	FOR_EACH_EVENT(event, profile) {
		put_type(pprof, SAMPLE_TYPE,
			 event == profile->events ?
				 "samples" :
				 profile_format(profile, "%s-samples",
						event->name),
			 "count");
		put_type(pprof, SAMPLE_TYPE, weight_type(profile, event),
			 unit_of(event));
		if (waited(event))
			put_type(pprof, SAMPLE_TYPE, "wall", unit_of(event));
	}
}

static void put_header(struct pprof *pprof)
{
	struct profile *profile = pprof->profile;
	const struct event *event = profile->event;
	const char *type = weight_type(profile, event);

	put_types(pprof);
	put_type(pprof, PERIOD_TYPE, type, unit_of(event));
	put_number(&pprof->top, PERIOD, sample_weight(event));
	put_text(pprof, &pprof->top, DEFAULT_SAMPLE_TYPE,
		 waited(event) ? "wall" : type);
	put_number(&pprof->top, TIME_NANOS,
		   profile->recording.date * 1000000000);
	put_number(&pprof->top, DURATION_NANOS, profile->elapsed * 1000);
	for (uint32_t i = 0; i < profile->nr_warnings; i++)
		put_text(pprof, &pprof->top, COMMENT, profile->warnings[i]);
}

/* A Label is a key, then a text or a number. */
static void put_label(struct pprof *pprof, const char *key, const char *text,
		      uint64_t number)
{
	put_text(pprof, &pprof->inner, 1, key);
	if (text)
		put_text(pprof, &pprof->inner, 2, text);
	else
		put_number(&pprof->inner, 3, number);
	put_nested(&pprof->message, 3, &pprof->inner);
}

static void put_values(struct pprof *pprof, const struct event *own,
		       const struct count *count)
{
	FOR_EACH_EVENT(event, pprof->profile) {
		bool ran = event == own && !is_waiting(count);

		put_varint(&pprof->inner, ran ? count->count : 0);
		put_varint(&pprof->inner, ran ? count->weight : 0);
		if (waited(event))
			put_varint(&pprof->inner,
				   event == own ? count->weight : 0);
	}
	put_nested(&pprof->message, 2, &pprof->inner);
}

/* A Sample is locations, values and labels. */
static void put_sample(struct pprof *pprof, const struct event *event,
		       const struct count *count)
{
	const struct profile *profile = pprof->profile;
	const struct thread *thread = thread_at(profile, count->thread);

	for (uint32_t id = count->stack; id;
	     id = stack_at(profile, id)->caller) {
		uint32_t frame = stack_at(profile, id)->frame;

		if (!frame_at(profile, frame)->inlined)
			put_varint(&pprof->inner, frame);
	}
	put_nested(&pprof->message, 1, &pprof->inner);
	put_values(pprof, event, count);
	put_label(pprof, "comm", thread->comm, 0);
	if (thread->tid) {
		put_label(pprof, "pid", NULL, thread->pid);
		put_label(pprof, "tid", NULL, thread->tid);
	}
	if (count->span)
		put_label(pprof, "span", span_name(profile, count->span), 0);
	if (waited(event))
		put_label(pprof, "state",
			  is_waiting(count) ? state_names[count->state] :
					      "running",
			  0);
	end_message(pprof, SAMPLE);
}

/* A Mapping is an ID, a start, a limit, an offset, a file and a build ID. */
static void put_mapping(struct pprof *pprof, uint32_t id,
			const struct extent *extent)
{
	const struct module *module = module_at(pprof->profile, id);
	struct bytes *message = &pprof->message;

	put_number(message, 1, id);
	put_number(message, 2, module->base + extent->start);
	put_number(message, 3, module->base + extent->end);
	put_number(message, 4, extent->offset);
	put_text(pprof, message, 5, module->path);
	put_text(pprof, message, 6, build_id_text(pprof->profile, module));
	put_number(message, 7, true); /* has_functions */
	/* has_filenames, has_line_numbers and has_inline_frames */
	for (unsigned field = 8; extent->has_lines && field <= 10; field++)
		put_number(message, field, true);
	end_message(pprof, MAPPING);
}

/* The first is taken for the program: the busiest that is no library. */
static void put_mappings(struct pprof *pprof)
{
	struct profile *profile = pprof->profile;
	struct extent *extents = find_extents(profile);
	uint32_t count = profile->modules.array.count, program = 0;

	for (uint32_t id = 1; id <= count; id++) {
		const char *path = module_at(profile, id)->path;

		if (extents[id].is_used && !is_library(path) &&
		    (!program || extents[id].self > extents[program].self))
			program = id;
	}
	if (program)
		put_mapping(pprof, program, &extents[program]);
	for (uint32_t id = 1; id <= count; id++)
		if (id != program)
			put_mapping(pprof, id, &extents[id]);
	psample_free(&profile->memory, extents);
}

/* A Line is a function and a number; the innermost inlined call comes first. */
static void put_lines(struct pprof *pprof, const struct frame *frame)
{
	const struct source_function function = {
		function_at(pprof->profile, frame->function)->name,
		frame->file ? frame->file : ""
	};

	if (frame->inlinee)
		put_lines(pprof, frame_at(pprof->profile, frame->inlinee));
	put_number(&pprof->inner, 1, table_add(&pprof->functions, &function));
	put_number(&pprof->inner, 2, frame->line);
	put_nested(&pprof->message, 4, &pprof->inner);
}

/* A Location is an ID, a mapping, an address and Lines. */
static void put_code(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	struct bytes *message = &pprof->message;
	uint32_t id = 0;

	FOR_EACH(const struct frame, frame, &profile->frames) {
		id++;
		if (frame->inlined)
			continue;
		put_number(message, 1, id);
		put_number(message, 2, frame->module);
		put_number(message, 3,
			   module_at(profile, frame->module)->base +
				   frame->address);
		put_lines(pprof, frame);
		end_message(pprof, LOCATION);
	}
	id = 0;
	FOR_EACH(const struct source_function, function, &pprof->functions) {
		put_number(message, 1, ++id);
		put_text(pprof, message, 2, function->name);
		put_text(pprof, message, 4, function->file);
		end_message(pprof, FUNCTION);
	}
}

/* Protocol buffers demand valid UTF-8. */
static void put_strings(struct pprof *pprof)
{
	end_message(pprof, STRING_TABLE);
	for (uint32_t id = 1; id <= pprof->strings.array.count; id++) {
		const char *text =
			*(const char **)psample_table_at(&pprof->strings, id);

		while (*text) {
			struct glyph glyph = next_glyph(&text, AS_TEXT);

			put_bytes(&pprof->message, glyph.text,
				  strlen(glyph.text));
		}
		end_message(pprof, STRING_TABLE);
	}
}

void show_pprof(const struct view *view)
{
	static const uint8_t gzip_header[] = { 0x1f, 0x8b, 8, [9] = 3 };
	struct profile *profile = view->profile;
	struct pprof pprof = { .profile = profile, .out = view->out };

	pprof.top.profile = pprof.message.profile = profile;
	pprof.inner.profile = profile;
	psample_table_init(&pprof.strings, &profile->memory, sizeof(char *),
			   sizeof(char *));
	TABLE_INIT(&pprof.functions, profile, struct source_function, file);
	put_output(pprof.out, gzip_header, sizeof(gzip_header));
	put_header(&pprof);
	FOR_EACH_EVENT(event, profile)
		FOR_EACH_IN(const struct count, count, &event->counts)
			put_sample(&pprof, event, count);
	put_mappings(&pprof);
	put_code(&pprof);
	put_strings(&pprof);
	write_blocks(&pprof, true);
	put_integer(&pprof.top, pprof.checksum, 4);
	put_integer(&pprof.top, pprof.size, 4);
	flush_bytes(&pprof.top, pprof.out);
	free_bytes(&pprof.top);
	free_bytes(&pprof.message);
	free_bytes(&pprof.inner);
	psample_table_free(&pprof.strings);
	psample_table_free(&pprof.functions);
}
