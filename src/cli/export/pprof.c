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
	COMMENT
};

enum {
	MAX_BLOCK = 65535
};

struct pprof {
	struct profile *profile;
	FILE *file;
	struct psample_table strings;
	/* A Profile, a part of it, and a part of that. */
	struct bytes top, message, inner;
	uint32_t checksum, size; /* of what was written */
	uint64_t period;
	bool has_waiting;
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

	fwrite(head, 1, sizeof(head), pprof->file);
	fwrite(data, 1, size, pprof->file);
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

static void put_header(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	bool is_clock = period_ns(&profile->run);
	const char *type = is_clock ? "cpu" : profile->run.event;
	const char *unit = is_clock ? "nanoseconds" : "count";

	put_type(pprof, SAMPLE_TYPE, "samples", "count");
	put_type(pprof, SAMPLE_TYPE, type, unit);
	if (pprof->has_waiting)
		put_type(pprof, SAMPLE_TYPE, "wall", unit);
	put_type(pprof, PERIOD_TYPE, type, unit);
	put_number(&pprof->top, PERIOD, pprof->period);
	put_number(&pprof->top, TIME_NANOS, profile->run.date * 1000000000);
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

/* A Sample is locations, values and labels. */
static void put_sample(struct pprof *pprof, const struct count *count)
{
	const struct profile *profile = pprof->profile;
	const struct thread *thread = thread_at(profile, count->thread);
	uint64_t samples = count->state <= PSAMPLE_STATE_IDLE ? count->count :
								0;

	for (uint32_t id = count->stack; id; id = stack_at(profile, id)->caller)
		put_varint(&pprof->inner, stack_at(profile, id)->frame);
	put_nested(&pprof->message, 1, &pprof->inner);
	put_varint(&pprof->inner, samples);
	put_varint(&pprof->inner, samples * pprof->period);
	if (pprof->has_waiting)
		put_varint(&pprof->inner, count->count * pprof->period);
	put_nested(&pprof->message, 2, &pprof->inner);
	put_label(pprof, "comm", thread->comm, 0);
	if (thread->tid) {
		put_label(pprof, "pid", NULL, thread->pid);
		put_label(pprof, "tid", NULL, thread->tid);
	}
	if (pprof->has_waiting)
		put_label(pprof, "state",
			  samples ? "running" : state_names[count->state], 0);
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

		if (extents[id].is_used && *path == '/' &&
		    !strstr(base_name(path), ".so") &&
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

/* A Location is an ID, a mapping, an address and a Line with its function. */
static void put_code(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	struct bytes *message = &pprof->message;
	uint32_t id = 0;

	FOR_EACH(const struct frame, frame, &profile->frames) {
		put_number(message, 1, ++id);
		put_number(message, 2, frame->module);
		put_number(message, 3,
			   module_at(profile, frame->module)->base +
				   frame->address);
		put_number(&pprof->inner, 1, frame->function);
		put_nested(message, 4, &pprof->inner);
		end_message(pprof, LOCATION);
	}
	id = 0;
	FOR_EACH(const struct function, function, &profile->functions) {
		put_number(message, 1, ++id);
		put_text(pprof, message, 2, function->name);
		end_message(pprof, FUNCTION);
	}
}

/* Protocol buffers demand valid UTF-8. */
static void put_strings(struct pprof *pprof)
{
	end_message(pprof, STRING_TABLE);
	for (uint32_t id = 1; id <= pprof->strings.array.count; id++) {
		const char **text = psample_table_at(&pprof->strings, id);
		char *escaped = NULL;
		size_t size = 0;
		struct output out = { .file = open_memstream(&escaped, &size) };

		if (!out.file)
			out_of_memory();
		print_escaped(&out, *text, AS_TEXT);
		if (fclose(out.file))
			out_of_memory();
		put_bytes(&pprof->message, escaped, size);
		end_message(pprof, STRING_TABLE);
		free(escaped);
	}
}

void show_pprof(const struct view *view)
{
	static const uint8_t gzip_header[] = { 0x1f, 0x8b, 8, [9] = 3 };
	struct profile *profile = view->profile;
	struct pprof pprof = { .profile = profile,
			       .file = view->out->file,
			       .period = sample_weight(profile),
			       .has_waiting = waiting_in(profile->selected) };

	pprof.top.profile = pprof.message.profile = profile;
	pprof.inner.profile = profile;
	psample_table_init(&pprof.strings, &profile->memory, sizeof(char *),
			   sizeof(char *));
	fwrite(gzip_header, 1, sizeof(gzip_header), pprof.file);
	put_header(&pprof);
	FOR_EACH(const struct count, count, &profile->counts)
		put_sample(&pprof, count);
	put_mappings(&pprof);
	put_code(&pprof);
	put_strings(&pprof);
	write_blocks(&pprof, true);
	put_integer(&pprof.top, pprof.checksum, 4);
	put_integer(&pprof.top, pprof.size, 4);
	flush_bytes(&pprof.top, pprof.file);
	free_bytes(&pprof.top);
	free_bytes(&pprof.message);
	free_bytes(&pprof.inner);
	psample_table_free(&pprof.strings);
}
