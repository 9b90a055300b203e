/* Learns the names of an epoch's frames, and writes each function once. */
#include "capture.h"

enum {
	/* A symbol table rests so many times as long as it took to read, */
	PSAMPLE_REST_FACTOR = 300,
	/* and at least this long, since hot functions are met early. */
	PSAMPLE_REST_SECONDS = 4,
	/* Within an epoch, searches for starts get this share of time. */
	PSAMPLE_STARTS_SHARE = 1024,
	PSAMPLE_FRAMES_PER_STEP = 128
};

void psample_names_recall_jit(struct psample_capture *capture)
{
	const struct psample_array *list = &capture->names.jit_frames.array;
	const struct psample_jit_frame *jit =
		(const struct psample_jit_frame *)list->items;
	struct psample_naming *naming = &capture->profile->naming;
	struct psample_function function;
	uint32_t i;

	for (i = 0; i < list->count; i++)
		psample_naming_want(naming, jit[i].module, jit[i].address);
	while (psample_naming_step(naming))
		;
	/* A reader gives the name to the same frame in earlier epochs too. */
	for (i = 0; i < list->count; i++)
		if (psample_name_at(jit[i].module, jit[i].address, &function))
			psample_define_frame(capture, jit[i].module,
					     jit[i].address);
}

void psample_names_mark(const struct psample_capture *capture)
{
	const struct psample_array *list = &capture->names.jit_frames.array;
	const struct psample_epoch_module *entry;
	uint32_t i;

	for (i = 0; i < list->count; i++)
		((struct psample_jit_frame *)list->items)[i].module->marked = 1;
	for (i = 1; (entry = psample_epoch_module_at(capture, i)); i++)
		entry->module->marked = 1;
}

/* Whether names are wanted now, whatever they cost. */
static int psample_is_last_chance(const struct psample_capture *capture)
{
	return capture->epoch_is_ending || capture->flushing;
}

/* The kernel's names are dear to read, and so wait for the epoch's end. */
static int psample_names_are_due(const struct psample_capture *capture,
				 const struct psample_epoch_module *entry)
{
	const struct psample_module *namer = entry->module->namer;

	return entry->unnamed &&
	       (psample_is_last_chance(capture) ||
		(capture->slice_start >= entry->rests_until &&
		 !(namer && namer->kind == PSAMPLE_KIND_KERNEL)));
}

/* Asks for the next frame's name, of any module that has the same @namer. */
static void psample_names_ask(struct psample_capture *capture,
			      const struct psample_module *namer)
{
	struct psample_names_job *job = &capture->names;
	const struct psample_epoch_frame *frame =
		psample_epoch_frame_at(capture, job->asked_frame);
	const struct psample_epoch_module *entry =
		psample_epoch_module_at(capture, job->asked_module + !frame);

	if (frame) {
		psample_naming_want(&capture->profile->naming, entry->module,
				    frame->address);
		job->asked_frame = frame->unnamed;
	} else if (entry) {
		job->asked_module++;
		job->asked_frame =
			entry->module->namer == namer ? entry->unnamed : 0;
	} else {
		job->asking = 0;
	}
}

/*
 * Starts are dear on a slow core. Returns 0 if this one has to wait. One that
 * takes longer than a poll waits for a flush, or goes unknown with its epoch.
 */
static int psample_afford_start(struct psample_capture *capture,
				struct psample_module *module, uint64_t address,
				uint64_t *start)
{
	struct psample_names_job *job = &capture->names;
	uint64_t elapsed = capture->slice_start - capture->stage.setup->origin;
	int hurried = PSAMPLE_EMBEDDED && !capture->patient &&
		      !capture->flushing;
	int rationed = !psample_is_last_chance(capture);
	uint64_t took;

	if (rationed && job->starts_cost > elapsed / PSAMPLE_STARTS_SHARE)
		return 0;
	if (!job->looked_at)
		job->looked_at = psample_now(PSAMPLE_THREAD_TIME);
	*start = capture->profile->start_of(
		capture->profile->context, module, address,
		hurried ? job->looked_at + PSAMPLE_POLL_TIME : 0);
	if (capture->flushing)
		return 1;
	took = psample_now(PSAMPLE_THREAD_TIME) - job->looked_at;
	job->looked_at += took;
	job->starts_cost += rationed ? took : 0;
	/* On a slow core, an item takes about a microsecond. */
	job->items_left -= (uint32_t)PSAMPLE_MIN(took >> 10, job->items_left);
	return *start || !rationed || !hurried || took < PSAMPLE_POLL_TIME;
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
		/* Code with no name is still grouped by function. */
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

/* Writes the next function, if there is news of it. Says if there was one. */
static int psample_names_write(struct psample_capture *capture,
			       const struct psample_module *module)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_epoch_function *function =
		(struct psample_epoch_function *)psample_table_item(
			&capture->epoch.functions, capture->names.written++);
	struct psample_function found;
	const char *name = NULL;

	if (!function || function->size == function->told_size)
		return function != NULL;
	if (function->has_name)
		name = psample_name_at(module, function->start, &found);
	psample_write_needs(writer, PSAMPLE_CHUNK_NAMES,
			    3 * PSAMPLE_MAX_NUMBER + (name ? strlen(name) : 0),
			    function->module + 1);
	psample_write_number(writer, function->start);
	psample_write_number(writer, function->told_size = function->size);
	psample_write_text(writer, name ? name : "");
	return 1;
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
	else if (frame)
		capture->names.before = *link;
	return frame != NULL;
}

/* Does one item of the work on a module. Returns whether there was one. */
static int psample_names_advance(struct psample_capture *capture,
				 struct psample_epoch_module *entry)
{
	struct psample_names_job *job = &capture->names;
	struct psample_naming *naming = &capture->profile->naming;
	uint64_t began;

	if (job->asking) {
		psample_names_ask(capture, entry->module->namer);
	} else if (naming->wanted || naming->module) {
		began = psample_now(PSAMPLE_THREAD_TIME);
		psample_naming_step(naming);
		job->cost += psample_now(PSAMPLE_THREAD_TIME) - began;
		job->items_left = 0;
	} else {
		return psample_names_next(capture, entry) ||
		       (job->has_news &&
			psample_names_write(capture, entry->module));
	}
	return 1;
}

int psample_names_step(struct psample_capture *capture)
{
	struct psample_names_job *job = &capture->names;
	struct psample_epoch_module *entry =
		psample_epoch_module_at(capture, job->module);

	if (!entry) {
		job->module = 0;
		return 0;
	}
	if (!job->begun) {
		job->begun = 1;
		job->asking = job->looked_up =
			psample_names_are_due(capture, entry);
		job->asked_module = job->module - 1;
		job->cost = job->before = job->written = 0;
	}
	job->looked_at = 0;
	for (job->items_left = PSAMPLE_FRAMES_PER_STEP;
	     psample_names_advance(capture, entry);)
		if (!job->items_left--)
			return 1;
	psample_write_chunk(&capture->writer, 0);
	if (job->cost)
		entry->rests_until =
			capture->slice_start +
			PSAMPLE_MAX(job->cost * PSAMPLE_REST_FACTOR,
				    PSAMPLE_REST_SECONDS * PSAMPLE_SECOND);
	job->begun = job->has_news = 0;
	job->module++;
	return 1;
}
