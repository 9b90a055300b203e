/* Learns the names of an epoch's frames, and writes each function once. */
#include "capture.h"

enum {
	/*
	 * A symbol table rests for this many times as long as it took to read.
	 */
	PSAMPLE_REST_FACTOR = 300,
	/*
	 * The hot functions are met early, so it also rests at least this long.
	 */
	PSAMPLE_REST_SECONDS = 4,
	/*
	 * Until an epoch ends, searches for starts get this share of the time.
	 */
	PSAMPLE_STARTS_SHARE = 1024
};

struct psample_epoch_function {
	uint64_t start;
	uint32_t module, has_name;
	uint32_t size, told_size;
};

struct psample_jit_frame {
	uint64_t address;
	struct psample_module *module;
};

void psample_names_init(struct psample_capture *capture)
{
	struct psample_memory *memory = &capture->stage.setup->memory;

	psample_table_init(&capture->epoch.functions, memory,
			   sizeof(struct psample_epoch_function),
			   offsetof(struct psample_epoch_function, size));
	psample_table_init(&capture->names.jit_frames, memory,
			   sizeof(struct psample_jit_frame),
			   offsetof(struct psample_jit_frame, module) +
				   sizeof(void *));
}

void psample_names_recall_jit(struct psample_capture *capture)
{
	const struct psample_jit_frame *jit;
	struct psample_function function;
	uint32_t i;

	for (i = 0; (jit = (const struct psample_jit_frame *)psample_table_item(
			     &capture->names.jit_frames, i));
	     i++)
		psample_naming_want(&capture->profile->naming, jit->module,
				    jit->address);
	while (psample_naming_step(&capture->profile->naming))
		;
	/* A reader gives the name to the same frame in earlier epochs too. */
	for (i = 0; (jit = (const struct psample_jit_frame *)psample_table_item(
			     &capture->names.jit_frames, i));
	     i++)
		if (psample_name_at(jit->module, jit->address, &function))
			psample_define_frame(capture, jit->module,
					     jit->address);
}

void psample_names_mark(const struct psample_capture *capture)
{
	const struct psample_epoch_module *entry;
	const struct psample_jit_frame *jit;
	uint32_t i;

	for (i = 0; (jit = (const struct psample_jit_frame *)psample_table_item(
			     &capture->names.jit_frames, i));
	     i++)
		jit->module->marked = 1;
	for (i = 1; (entry = psample_epoch_module_at(capture, i)); i++)
		entry->module->marked = 1;
}

/* The kernel's names are dear to read, and so are read for all its modules. */
static int psample_names_begin(struct psample_capture *capture,
			       const struct psample_epoch_module *entry)
{
	const struct psample_module *namer = entry->module->namer;
	const struct psample_epoch_frame *frame;
	uint32_t id;

	if (!capture->names.all &&
	    (capture->slice_start < entry->rests_until ||
	     (namer && namer->kind == PSAMPLE_KIND_KERNEL)))
		return 0;
	for (id = capture->names.module;
	     (entry = psample_epoch_module_at(capture, id)); id++)
		for (frame = psample_epoch_frame_at(capture, entry->unnamed);
		     frame && entry->module->namer == namer;
		     frame = psample_epoch_frame_at(capture, frame->unnamed))
			psample_naming_want(&capture->profile->naming,
					    entry->module, frame->address);
	return 1;
}

/* Starts are dear on a slow core. Returns 0 if this one has to wait. */
static int psample_afford_start(struct psample_capture *capture,
				struct psample_module *module, uint64_t address,
				uint64_t *start)
{
	struct psample_names_job *job = &capture->names;
	uint64_t elapsed = capture->slice_start - capture->stage.setup->origin,
		 began;

	if (!job->all && job->starts_cost > elapsed / PSAMPLE_STARTS_SHARE)
		return 0;
	began = psample_now(PSAMPLE_THREAD_TIME);
	*start = capture->profile->start_of(capture->profile->context, module,
					    address);
	job->starts_cost += job->all ? 0 :
				       psample_now(PSAMPLE_THREAD_TIME) - began;
	return 1;
}

/* Notes the function around @frame. Returns whether that settles the frame. */
static int psample_names_settle(struct psample_capture *capture,
				struct psample_module *module,
				const struct psample_epoch_frame *frame)
{
	struct psample_epoch_function key = { 0, frame->module, 1, 0, 0 },
				      *kept;
	const struct psample_jit_frame jit = { frame->address, module };
	struct psample_table *jit_frames = &capture->names.jit_frames;
	const struct psample_profile *profile = capture->profile;
	struct psample_function function = { 0, 0, 0 };

	if (!psample_name_at(module, frame->address, &function)) {
		if (!capture->names.looked_up)
			return 0;
		if (module->kind == PSAMPLE_KIND_ANONYMOUS) {
			if (jit_frames->array.count * 2 * sizeof(jit) <
			    psample_share_of(jit_frames->memory,
					     PSAMPLE_FOR_JIT_FRAMES))
				psample_table_add(jit_frames, &jit);
			return 0;
		}
		/*
		 * Code with no name is still grouped by function, if it can be.
		 */
		if (profile->start_of &&
		    !psample_afford_start(capture, module, frame->address,
					  &function.start))
			return 0;
		if (!function.start)
			return 1;
		function.size = (uint32_t)(frame->address + 1 - function.start);
		key.has_name = 0;
	}
	key.start = function.start;
	kept = (struct psample_epoch_function *)psample_table_get(
		&capture->epoch.functions, &key);
	if (kept)
		kept->size = PSAMPLE_MAX(kept->size, function.size);
	else
		psample_tell(profile->naming.log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NAMES_FULL);
	capture->names.has_news |= kept && kept->size > kept->told_size;
	return 1;
}

static void psample_names_write(struct psample_capture *capture,
				const struct psample_module *module)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_epoch_function *function;
	struct psample_function found;
	uint32_t i;

	psample_write_chunk(writer, 0);
	for (i = 0;
	     (function = (struct psample_epoch_function *)psample_table_item(
		      &capture->epoch.functions, i));
	     i++) {
		const char *name = NULL;

		if (function->size == function->told_size)
			continue;
		if (function->has_name)
			name = psample_name_at(module, function->start, &found);
		if (psample_write_needs(writer, PSAMPLE_CHUNK_NAMES,
					3 * PSAMPLE_MAX_NUMBER +
						(name ? strlen(name) : 0)))
			psample_write_number(writer, function->module + 1);
		psample_write_number(writer, function->start);
		psample_write_number(writer,
				     function->told_size = function->size);
		psample_write_text(writer, name ? name : "");
	}
	psample_write_chunk(writer, 0);
}

/* Takes the next frame off the module's list, if that settles it. */
static int psample_names_next(struct psample_capture *capture,
			      struct psample_epoch_module *entry)
{
	struct psample_epoch_frame *before =
		psample_epoch_frame_at(capture, capture->names.before);
	uint32_t *link = before ? &before->unnamed : &entry->unnamed;
	const struct psample_epoch_frame *frame =
		psample_epoch_frame_at(capture, *link);

	if (frame && psample_names_settle(capture, entry->module, frame))
		*link = frame->unnamed;
	else
		capture->names.before = *link;
	return frame != NULL;
}

int psample_names_step(struct psample_capture *capture)
{
	struct psample_names_job *job = &capture->names;
	struct psample_epoch_module *entry =
		psample_epoch_module_at(capture, job->module);
	uint64_t began;

	if (!entry) {
		job->module = 0;
		return 0;
	}
	if (!job->begun) {
		job->begun = 1;
		job->looked_up = entry->unnamed &&
				 psample_names_begin(capture, entry);
		job->cost = job->before = 0;
	}
	if (capture->profile->naming.wanted.array.count) {
		began = psample_now(PSAMPLE_THREAD_TIME);
		psample_naming_step(&capture->profile->naming);
		job->cost += psample_now(PSAMPLE_THREAD_TIME) - began;
	} else if (!psample_names_next(capture, entry)) {
		if (job->has_news)
			psample_names_write(capture, entry->module);
		if (job->cost)
			entry->rests_until =
				capture->slice_start +
				PSAMPLE_MAX(job->cost * PSAMPLE_REST_FACTOR,
					    PSAMPLE_REST_SECONDS *
						    PSAMPLE_SECOND);
		job->begun = job->has_news = 0;
		job->module++;
	}
	return 1;
}
