/* Names the profile's new frames, a module at a time. */
#include "../base/system.h"
#include "handle.h"

enum {
	/* How many times as long as a symbol table took, to leave it alone. */
	PSAMPLE_REST_LIVE = 10,
	PSAMPLE_REST = 300,
	/* The hot functions are met early, so after that it rests this long. */
	PSAMPLE_REST_SECONDS = 4
};

/* The kernel keeps its modules' names too, by their run-time addresses. */
static struct psample_module *psample_namer(const struct psample *ps,
					    struct psample_module *module)
{
	if (module->kind == PSAMPLE_KIND_KERNEL_MODULE && ps->profile.kernel)
		return ps->profile.kernel;
	return module;
}

const char *psample_frame_name(const struct psample *ps,
			       struct psample_module *module, uint64_t address,
			       uint64_t *start)
{
	const struct psample_module *namer = psample_namer(ps, module);
	const struct psample_function *function =
		psample_function_at(namer, address + module->base);

	if (!PSAMPLE_WITH_SYMBOLS || !function)
		return NULL;
	*start = function->start - module->base;
	return psample_function_name(namer, function);
}

/*
 * Takes frames off the module's list of unnamed ones: those whose function is
 * known, which the capture is then told of, and with @all the rest too.
 */
static void psample_settle_names(struct psample *ps, struct psample_tree *tree,
				 uint32_t id, int all)
{
	struct psample_tree_module *entry = psample_tree_module_at(tree, id);
	struct psample_module *namer = psample_namer(ps, entry->module);
	struct psample_capture *capture = psample_capturing(ps);
	uint64_t base = entry->module->base;
	uint32_t *link = &entry->unnamed;
	struct psample_tree_frame *frame;

	while ((frame = psample_tree_frame_at(tree, *link))) {
		struct psample_function *function =
			psample_function_at(namer, frame->address + base);

		if (function && capture && function->mark != capture->epoch) {
			function->mark = capture->epoch;
			psample_write_name(
				&capture->writer, id, function->start - base,
				function->size,
				psample_function_name(namer, function));
		}
		if (function || (all && *link <= tree->due_frames))
			*link = frame->unnamed;
		else
			link = &frame->unnamed;
	}
}

/* It may move the items of the profile's tree. */
static void psample_pause(void *context)
{
	struct psample *ps = (struct psample *)context;

	if (ps->nested)
		psample_drain(ps);
}

/* Looks up the unnamed frames of every module that @namer has the names of. */
static void psample_learn_names(struct psample *ps, struct psample_tree *tree,
				struct psample_module *namer)
{
	struct psample_array addresses = { NULL, 0, 0 };
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	const struct psample_tree_frame *frame;
	uint32_t id;

	for (id = 1; id <= tree->due_modules; id++) {
		const struct psample_tree_module *entry =
			psample_tree_module_at(tree, id);

		if (psample_namer(ps, entry->module) != namer)
			continue;
		for (frame = psample_tree_frame_at(tree, entry->unnamed); frame;
		     frame = psample_tree_frame_at(tree, frame->unnamed)) {
			uint64_t *address = (uint64_t *)psample_array_add(
				&ps->memory, &addresses, sizeof(*address), 1);

			if (address)
				*address = frame->address + entry->module->base;
		}
	}
	switch (psample_module_learn(namer, &ps->memory, &addresses,
				     psample_pause, ps)) {
	case -ENOMEM:
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"some names found no memory; allow more (--memory), or add them with report --symbol-dir");
		break;
	case -EPERM:
		if (namer->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_say(
				&ps->log, PSAMPLE_WARNING,
				"/tmp/perf-%u.map is ignored; it must be a plain file of that process's user, up to 256 MiB",
				namer->identity.pid);
	}
	psample_array_free(&ps->memory, &addresses);
	for (id = 1; id <= tree->due_modules; id++)
		if (psample_namer(ps,
				  psample_tree_module_at(tree, id)->module) ==
		    namer)
			psample_settle_names(ps, tree, id, 1);
	namer->lookup_cost = psample_now(PSAMPLE_THREAD_TIME) - began;
	namer->looked_up_at = psample_present(ps);
}

static int psample_names_are_due(const struct psample *ps,
				 const struct psample_module *namer,
				 enum psample_urgency urgency)
{
	int kernel = namer->kind == PSAMPLE_KIND_KERNEL;
	uint64_t rested = psample_present(ps) - namer->looked_up_at;

	if (kernel ? ps->profile.kernel_hidden :
		     !namer->elf && namer->kind != PSAMPLE_KIND_ANONYMOUS)
		return 0;
	if (urgency == PSAMPLE_NAME_CHEAP)
		return !kernel && rested >= namer->lookup_cost * PSAMPLE_REST &&
		       rested >= PSAMPLE_REST_SECONDS * PSAMPLE_SECOND;
	return !kernel || urgency == PSAMPLE_NAME_ALL ||
	       rested >= namer->lookup_cost * PSAMPLE_REST_LIVE;
}

/*
 * Finding a start can take a search, so it is kept with all that lies between.
 */
static uint64_t psample_start_of(struct psample *ps,
				 struct psample_module *module,
				 uint64_t address)
{
	const struct psample_mapping *known =
		psample_space_above(module->unnamed, address);
	struct psample_mapping range = { 0, address + 1, 0, NULL };

	if (known && known->start <= address)
		return known->start - known->offset;
	range.start = psample_function_start(ps->profile.unwinder, module->elf,
					     address);
	if (range.start)
		psample_space_add(&module->unnamed, &ps->memory, &range);
	psample_pause(ps);
	return range.start;
}

/*
 * Code with no name is still grouped by function, where its start can be had.
 */
static void psample_find_starts(struct psample *ps, struct psample_tree *tree)
{
	while (tree->placed_frames < tree->due_frames) {
		struct psample_tree_frame frame =
			*psample_tree_frame_at(tree, ++tree->placed_frames);
		struct psample_module *module =
			psample_tree_module_at(tree, frame.module)->module;
		uint64_t start;

		if (!module->elf ||
		    psample_frame_name(ps, module, frame.address, &start))
			continue;
		start = psample_start_of(ps, module, frame.address);
		if (start && frame.address - start < UINT32_MAX)
			psample_tree_frame_at(tree, tree->placed_frames)
				->distance =
				(uint32_t)(frame.address - start) + 1;
	}
}

void psample_name_frames(struct psample *ps, struct psample_tree *tree,
			 enum psample_urgency urgency)
{
	uint32_t count = PSAMPLE_WITH_SYMBOLS ? tree->due_modules : 0;
	uint32_t id;

	for (id = 1; id <= count; id++)
		psample_settle_names(ps, tree, id, 0);
	for (id = 1; id <= count; id++) {
		const struct psample_tree_module *entry =
			psample_tree_module_at(tree, id);
		struct psample_module *namer = psample_namer(ps, entry->module);

		if (entry->unnamed && psample_names_are_due(ps, namer, urgency))
			psample_learn_names(ps, tree, namer);
	}
	if (PSAMPLE_WITH_UNWIND)
		psample_find_starts(ps, tree);
}
