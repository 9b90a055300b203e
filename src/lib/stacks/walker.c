/* From a sample's addresses and registers to its frames. */
#include "../unwind/sites.h"
#include "stacks.h"

enum {
	PSAMPLE_SLICES_PER_LISTING = 8, /* of the kernel's modules */
	PSAMPLE_HURRIED_DELAY = 2000000 /* nanoseconds */
};

/* The sample whose user stack is being walked. */
struct psample_subject {
	struct psample_walker *walker;
	const struct psample_record *record;
	const struct psample_process *process;
	const struct psample_mapping *last;   /* most callers are in it too */
	const struct psample_queued *unread;  /* of the backlog */
	const struct psample_raw_stack *seen; /* whose reading the walk uses */
};

/* The frames in the kernel's chain that follow the marker @context. */
static const uint64_t *psample_chain_of(const struct psample_raw_stack *stack,
					int context, unsigned *length)
{
	unsigned first = 0, end = stack ? stack->chain_length : 0;

	while (first < end && stack->chain[first++] != (uint64_t)context)
		;
	for (*length = 0; first + *length < end &&
			  stack->chain[first + *length] <
				  (uint64_t)PSAMPLE_PERF_CONTEXT_MAX;)
		++*length;
	return *length ? stack->chain + first : NULL;
}

/* Only new code takes long enough to be worth a look at the clock. */
static int psample_is_interrupted(struct psample_walker *walker)
{
	if (PSAMPLE_WITH_UNWIND &&
	    walker->unwinder->nr_examined - walker->nr_examined >=
		    PSAMPLE_EXAMINED_PER_LOOK) {
		walker->nr_examined = walker->unwinder->nr_examined;
		walker->interrupted = psample_now(PSAMPLE_THREAD_TIME) >=
				      walker->deadline;
	}
	return walker->interrupted;
}

static int psample_locate(void *context, uint64_t pc,
			  struct psample_place *place)
{
	struct psample_subject *subject = (struct psample_subject *)context;
	struct psample_tracker *tracker = subject->walker->tracker;
	const struct psample_mapping *mapping = subject->last;
	struct psample_module *module = NULL;
	const char *page;

	if (psample_is_interrupted(subject->walker))
		mapping = NULL;
	else if (!mapping || pc < mapping->start || pc >= mapping->end)
		subject->last = mapping = psample_code_at(
			tracker, subject->process, subject->record, pc);
	place->pc = pc;
	place->address = mapping ? psample_address_in(mapping, pc) : pc;
	if (mapping)
		module = mapping->module;
	else if (PSAMPLE_WITH_UNWIND &&
		 (page = psample_fixed_page(pc, &place->address)))
		module = psample_module_named(&tracker->modules,
					      PSAMPLE_KIND_UNREAD, page, 0);
	place->module = module;
	place->elf = module ? module->elf : NULL;
	place->path = module ? module->path : "";
	return module != NULL;
}

void psample_guess_machine(struct psample_tracker *tracker,
			   const struct psample_record *record, uint64_t pc,
			   struct psample_snapshot *snapshot)
{
	const struct psample_mapping *mapping = psample_code_at(
		tracker, psample_process_find(&tracker->tasks, record->pid),
		record, pc);
	const struct psample_elf *elf = mapping ? mapping->module->elf : NULL;

	memset(snapshot, 0, sizeof(*snapshot));
	snapshot->machine = elf ? elf->machine : (uint16_t)PSAMPLE_NATIVE;
	snapshot->word = elf ? elf->word : (uint8_t)sizeof(long);
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
}

/* Callers' entries are return addresses, which may lie past their function. */
static void psample_follow_chain(struct psample_subject *subject,
				 const uint64_t *chain, unsigned length,
				 struct psample_trace *trace)
{
	unsigned i;

	for (i = 0; i < length && trace->depth < trace->capacity; i++) {
		if (!psample_locate(subject, chain[i] - (i > 0),
				    &trace->places[trace->depth]) &&
		    i)
			break;
		trace->depth++;
	}
}

/* The next of the backlog's readings of the thread that holds @address. */
static const struct psample_raw_stack *
psample_next_reading(struct psample_subject *subject, uintptr_t address)
{
	while (subject->unread) {
		const struct psample_record *queued = &subject->unread->record;
		const struct psample_raw_stack *seen = queued->stack;

		subject->unread = subject->unread->next;
		if (seen && queued->tid == subject->record->tid &&
		    address - seen->reading_start < seen->reading_size)
			return seen;
	}
	return NULL;
}

/* One walk sees one moment: a reading, or when none is left, the present. */
static int psample_peek(void *context, psample_word address, void *bytes)
{
	struct psample_subject *subject = (struct psample_subject *)context;
	const struct psample_record *record = subject->record;
	long got;

	if (PSAMPLE_WITH_RARE && !subject->seen)
		subject->seen =
			psample_next_reading(subject, (uintptr_t)address);
	if (PSAMPLE_WITH_RARE && subject->seen) {
		uintptr_t at =
			(uintptr_t)address - subject->seen->reading_start;

		return at < subject->seen->reading_size &&
		       memcpy(bytes, subject->seen->reading + at,
			      PSAMPLE_WINDOW_SIZE);
	}
	got = psample_read_thread(record->tid, (uintptr_t)address, bytes,
				  PSAMPLE_WINDOW_SIZE);
	/* A thread that has gone would also have been there sooner. */
	if (record->stack->snapshot.cut && (got > 0 || got == -ESRCH))
		subject->walker->hurry = PSAMPLE_HURRIED_POLLS;
	return got > 0;
}

/* Returns 1 + the walk's outcome, or 0 if there was nothing to walk. */
static unsigned psample_unwind_subject(struct psample_subject *subject,
				       const uint64_t *chain, unsigned length,
				       struct psample_trace *trace)
{
	struct psample_locator locator = { psample_locate, psample_peek,
					   subject };
	const struct psample_record *record = subject->record;
	const struct psample_snapshot *snapshot = &record->stack->snapshot;
	struct psample_walker *walker = subject->walker;
	struct psample_decoder *decoder = walker->unwinder->decoder;
	struct psample_snapshot guessed;
	enum psample_outcome outcome;

	if (!snapshot->word && !chain)
		return 0;
	if (!snapshot->word) {
		psample_guess_machine(walker->tracker, record, *chain,
				      &guessed);
		snapshot = &guessed;
	} else if (record->state != PSAMPLE_STATE_USER &&
		   !snapshot->stack_size &&
		   !psample_code_at(walker->tracker, subject->process, record,
				    psample_snapshot_pc(snapshot))) {
		/* In exec and exit, they belong to a program that has gone. */
		return 0;
	}
	/* Whoever asks for a small copy wants short walks. */
	if (snapshot->cut && snapshot->stack_size < PSAMPLE_DEFAULT_STACK_COPY)
		locator.peek = NULL;
	subject->unread = walker->queue;
	decoder->deadline = walker->deadline == UINT64_MAX ? 0 :
							     walker->deadline;
	if (walker->stage.setup->stacks == PSAMPLE_STACKS_FP)
		outcome = psample_unwind_chain(walker->unwinder, snapshot,
					       chain, length, &locator, trace);
	else
		do {
			subject->seen = NULL;
			outcome = psample_unwind(walker->unwinder, snapshot,
						 &locator, trace);
		} while (PSAMPLE_WITH_RARE && outcome && subject->seen);
	walker->interrupted |= decoder->unfinished;
	decoder->unfinished = 0;
	/* Likewise while it goes, unless its callers were seen before. */
	if (outcome && record->state != PSAMPLE_STATE_USER &&
	    psample_stack_is_gone(snapshot))
		return trace->depth = 0;
	if (!trace->depth)
		psample_follow_chain(subject, chain, length > 0, trace);
	return 1 + outcome;
}

/* A place with no module is a label, which its path may name. */
static void psample_add_frame(struct psample_walker *walker,
			      struct psample_record *record,
			      const struct psample_place *place)
{
	struct psample_frame *frame = &walker->frames[record->depth++];
	const struct psample_module *module = place->module;

	if (!module && *place->path)
		module = psample_module_named(&walker->tracker->modules,
					      PSAMPLE_KIND_LABEL, place->path,
					      0);
	if (!module)
		module = walker->tracker->unknown;
	frame->module = module->path;
	frame->address = module->kind == PSAMPLE_KIND_LABEL ? 0 :
							      place->address;
}

static void psample_add_user_frames(struct psample_walker *walker,
				    struct psample_record *record)
{
	const struct psample_process *process =
		psample_process_find(&walker->tracker->tasks, record->pid);
	struct psample_subject subject = { walker, record, process,
					   NULL,   NULL,   NULL };
	struct psample_trace trace = { walker->places, 0,
				       walker->capacity - record->depth };
	const struct psample_place incomplete = { walker->incomplete, NULL, "",
						  0, 0 };
	unsigned length, i;
	const uint64_t *chain = psample_chain_of(
		record->stack, PSAMPLE_PERF_CONTEXT_USER, &length);

	if (!chain && record->state == PSAMPLE_STATE_USER) {
		chain = &record->ip;
		length = 1;
	}
	if (PSAMPLE_WITH_UNWIND && record->stack && record->tid)
		record->outcome =
			psample_unwind_subject(&subject, chain, length, &trace);
	else
		psample_follow_chain(&subject, chain, length, &trace);
	for (i = 0; i < trace.depth; i++)
		psample_add_frame(walker, record, &trace.places[i]);
	if (record->outcome > 1 + PSAMPLE_STACK_WHOLE)
		psample_add_frame(walker, record, &incomplete);
}

static void psample_add_kernel_frames(struct psample_walker *walker,
				      struct psample_record *record)
{
	unsigned length, i;
	const uint64_t *chain = psample_chain_of(
		record->stack, PSAMPLE_PERF_CONTEXT_KERNEL, &length);

	for (i = 0; !i || (i < length && i + 1 < walker->capacity &&
			   !walker->kernel.hidden);
	     i++)
		psample_locate_kernel(&walker->kernel,
				      &walker->stage.setup->log,
				      chain ? chain[i] - (i > 0) : record->ip,
				      &walker->frames[record->depth++]);
}

static void psample_walk_sample(struct psample_walker *walker,
				struct psample_record *record)
{
	/* The tracker's frame is all that there is to know. */
	if (record->state == PSAMPLE_STATE_USER && !record->stack &&
	    record->frames->address)
		return;
	record->frames = walker->frames;
	record->depth = 0;
	/* MIPS does not tell where in the kernel a task switches. */
	if (record->state != PSAMPLE_STATE_USER &&
	    (record->ip || record->event < walker->stage.setup->nr_events))
		psample_add_kernel_frames(walker, record);
	psample_add_user_frames(walker, record);
	if (record->outcome && !walker->interrupted &&
	    record->event < walker->stage.setup->nr_events)
		walker->outcomes[record->outcome - 1] += record->count;
}

static void psample_explain_stacks(const struct psample_walker *walker)
{
	const uint64_t *outcomes = walker->outcomes;
	uint64_t all = 0;
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		all += outcomes[i];
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		if (outcomes[i] > 2 && outcomes[i] >= all / 50)
			psample_say_counts(&walker->stage.setup->log,
					   PSAMPLE_NOTE,
					   PSAMPLE_DIAG_STACKS_SHORT, "", i,
					   (outcomes[i] * 100 + all / 2) / all);
}

static int psample_walker_take(struct psample_stage *stage,
			       struct psample_record *record)
{
	struct psample_walker *walker = (struct psample_walker *)stage;
	struct psample_memory *memory = &stage->setup->memory;

	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		psample_walk_sample(walker, record);
		return !walker->interrupted;
	}
	if (record->type == PSAMPLE_RECORD_START &&
	    !stage->setup->events->exclude_kernel) {
		/* Later, that would hold the target up for a millisecond. */
		psample_list_kernel(&walker->kernel);
	} else if (record->type == PSAMPLE_RECORD_SLICE) {
		walker->kernel.listed &= walker->tracker->nr_slices %
						 PSAMPLE_SLICES_PER_LISTING !=
					 0;
	} else if (record->type == PSAMPLE_RECORD_WORK && walker->hurry) {
		walker->hurry--;
		if (!record->count || record->count > PSAMPLE_HURRIED_DELAY)
			record->count = PSAMPLE_HURRIED_DELAY;
	} else if (record->type == PSAMPLE_RECORD_FINISH) {
		psample_explain_stacks(walker);
	} else if (record->type == PSAMPLE_RECORD_CLOSE) {
		psample_free(memory, walker->unwinder);
		psample_space_drop(&walker->kernel.space, memory);
		psample_free(memory, walker->places);
		psample_free(memory, walker->frames);
	}
	return 1;
}

/* A start can take a search, so it is kept with all that lies between. */
uint64_t psample_start_of(void *context, struct psample_module *module,
			  uint64_t address, uint64_t deadline)
{
	struct psample_walker *walker = (struct psample_walker *)context;
	const struct psample_mapping *known =
		psample_mapping_at(module->unnamed, address);
	struct psample_mapping range = { 0, address + 1, 0, NULL, 0 };

	if (known || !module->elf)
		return known ? known->start - known->offset : 0;
	walker->unwinder->decoder->search.deadline = deadline;
	range.start = psample_function_start(walker->unwinder, module->elf,
					     (psample_word)address);
	walker->unwinder->decoder->search.deadline = 0;
	if (range.start)
		psample_space_add(&module->unnamed,
				  &walker->stage.setup->memory, &range);
	return range.start;
}

struct psample_walker *psample_add_walker(struct psample_tracker *tracker)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_memory *memory = &setup->memory;
	struct psample_walker *walker =
		(struct psample_walker *)psample_add_stage(setup,
							   PSAMPLE_AT_WALKER,
							   psample_walker_take,
							   sizeof(*walker));
	size_t depth = psample_share_of(memory, PSAMPLE_FOR_FRAMES) /
		       (sizeof(*walker->places) + sizeof(*walker->frames));

	if (!walker)
		return NULL;
	walker->tracker = tracker;
	walker->deadline = UINT64_MAX;
	walker->kernel.modules = &tracker->modules;
	walker->kernel.kernel = tracker->kernel;
	walker->capacity =
		setup->stacks ?
			(unsigned)PSAMPLE_MIN(depth + 2,
					      (size_t)PSAMPLE_MAX_DEPTH - 1) :
			2;
	walker->places = (struct psample_place *)psample_alloc(
		memory, walker->capacity * sizeof(*walker->places));
	walker->frames = (struct psample_frame *)psample_alloc(
		memory, (walker->capacity + 1) * sizeof(*walker->frames));
	walker->incomplete = psample_module_named(
		&tracker->modules, PSAMPLE_KIND_LABEL, "[incomplete]", 0);
	if (PSAMPLE_WITH_UNWIND)
		walker->unwinder = psample_unwinder_new(memory);
	if (!walker->places || !walker->frames || !walker->incomplete ||
	    (PSAMPLE_WITH_UNWIND && !walker->unwinder))
		psample_no_memory(&setup->log);
	else if (PSAMPLE_WITH_UNWIND && setup->stacks)
		/* A page that is read before it is written faults twice. */
		memset(walker->unwinder->sites, 0,
		       2 * sizeof(struct psample_site) *
			       walker->unwinder->nr_pairs);
	return walker;
}
