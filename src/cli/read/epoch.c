#include "epoch.h"

#include "extension.h"

/* What stands in for a definition that damage took. */
#define DAMAGED "[damaged]"

/* Each is found by its ID in the epoch; .merged is its ID in the profile. */
struct alias {
	uint32_t id, merged;
};

struct epoch_frame {
	uint32_t id, merged, module;
	uint64_t address, start;
	const char *name;
};

struct epoch_stack {
	uint32_t id, merged, caller, frame;
	bool damaged;
};

struct name {
	uint32_t module;
	uint64_t start, size;
	const char *text;
	const struct name *outer; /* an earlier range; it may reach further */
};

void epoch_init(struct epoch *epoch, struct profile *profile)
{
	*epoch = (struct epoch){ .profile = profile };
	TABLE_INIT(&epoch->threads, profile, struct alias, id);
	TABLE_INIT(&epoch->modules, profile, struct alias, id);
	if (ON_HOST)
		TABLE_INIT(&epoch->spans, profile, struct alias, id);
	TABLE_INIT(&epoch->counts, profile, struct count, event);
}

uint32_t get_id(struct psample_cursor *cur)
{
	uint64_t id = psample_get_uleb(cur);

	cur->failed |= id > UINT32_MAX;
	return (uint32_t)id;
}

const char *get_text(struct epoch *epoch, struct psample_cursor *cur)
{
	size_t size;
	const char *text = get_string(cur, &size);

	return profile_string(epoch->profile, text, size);
}

static void define(struct psample_table *aliases, uint32_t id, uint32_t merged)
{
	((struct alias *)table_item(aliases, &id))->merged = merged;
}

static void *find(const struct psample_table *table, uint32_t id)
{
	return psample_table_at(table, psample_table_find(table, &id));
}

static uint32_t id_at(const struct psample_array *array, size_t size,
		      uint32_t index)
{
	return *(const uint32_t *)((const char *)array->items + index * size);
}

/* The IDs of frames and stacks rise, which saves hashing so many. */
static void append(struct epoch *epoch, struct psample_array *array,
		   const void *item, size_t size, struct psample_cursor *cur)
{
	if (array->count)
		cur->failed |= *(const uint32_t *)item <=
			       id_at(array, size, array->count - 1);
	if (!cur->failed)
		profile_push(epoch->profile, array, item, size);
}

static void *search(const struct psample_array *array, size_t size, uint32_t id)
{
	uint32_t low = 0, high = PSAMPLE_MIN(id, array->count);

	/* The first guess is right unless definitions were lost. */
	for (uint32_t at = high - 1; low < high; at = low + (high - low) / 2) {
		if (id_at(array, size, at) == id)
			return (char *)array->items + at * size;
		if (id_at(array, size, at) < id)
			low = at + 1;
		else
			high = at;
	}
	return NULL;
}

void epoch_read_threads(struct epoch *epoch, struct psample_cursor *cur)
{
	for (uint32_t id = get_id(cur); psample_more(cur); id++) {
		struct thread thread;

		thread.pid = (uint32_t)psample_get_uleb(cur);
		thread.tid = (uint32_t)psample_get_uleb(cur);
		thread.comm = get_text(epoch, cur);
		if (!*thread.comm)
			thread.comm =
				profile_format(epoch->profile, "[unknown]");
		if (!cur->failed)
			define(&epoch->threads, id,
			       profile_thread(epoch->profile, thread));
	}
}

void epoch_read_spans(struct epoch *epoch, struct psample_cursor *cur)
{
	for (uint32_t id = get_id(cur); psample_more(cur); id++) {
		const char *name = get_text(epoch, cur);

		if (!cur->failed)
			define(&epoch->spans, id,
			       table_add(&epoch->profile->spans, &name));
	}
}

static uint32_t add_module(struct profile *profile, const struct module *key)
{
	uint32_t known = profile->modules.array.count;
	uint32_t id = table_add(&profile->modules, key);

	if (id > known)
		module_at(profile, id)->base = key->base;
	return id;
}

void epoch_read_module(struct epoch *epoch, struct psample_cursor *cur)
{
	struct fields fields;
	const struct field *at = fields.at;
	const struct field *build_id = &at[PSAMPLE_MODULE_BUILD_ID];
	struct module module = { 0 };

	get_fields(cur, &fields);
	if (cur->failed)
		return;
	module.kind = (uint32_t)at[PSAMPLE_MODULE_KIND].number;
	module.path = profile_string(epoch->profile,
				     at[PSAMPLE_MODULE_PATH].text,
				     at[PSAMPLE_MODULE_PATH].size);
	module.build_id_size =
		(uint32_t)PSAMPLE_MIN(build_id->size, sizeof(module.build_id));
	memcpy(module.build_id, build_id->text, module.build_id_size);
	module.checksum = (uint32_t)at[PSAMPLE_MODULE_CHECKSUM].number;
	module.stamp = at[PSAMPLE_MODULE_STAMP].number;
	module.text_offset = at[PSAMPLE_MODULE_TEXT_OFFSET].number;
	module.text_address = at[PSAMPLE_MODULE_TEXT_ADDRESS].number;
	module.text_size = at[PSAMPLE_MODULE_TEXT_SIZE].number;
	module.machine = (uint32_t)at[PSAMPLE_MODULE_MACHINE].number;
	module.pid = (uint32_t)at[PSAMPLE_MODULE_PID].number;
	module.base = at[PSAMPLE_MODULE_BASE].number;
	module.has_base = module.base != 0;
	module.release = is_kernel(&module) ? epoch->recording->release : NULL;
	define(&epoch->modules, (uint32_t)at[PSAMPLE_MODULE_ID].number,
	       add_module(epoch->profile, &module));
}

void epoch_read_frames(struct epoch *epoch, struct psample_cursor *cur)
{
	for (uint32_t id = get_id(cur); psample_more(cur); id++) {
		struct epoch_frame frame = { .id = id };
		uint64_t distance;

		frame.module = get_id(cur);
		frame.address = psample_get_uleb(cur);
		distance = psample_get_uleb(cur);
		frame.start = distance ? frame.address - (distance - 1) :
					 NO_START;
		append(epoch, &epoch->frames, &frame, sizeof(frame), cur);
	}
}

void epoch_read_names(struct epoch *epoch, struct psample_cursor *cur)
{
	struct name name = { .module = get_id(cur) };

	while (psample_more(cur)) {
		name.start = psample_get_uleb(cur);
		name.size = psample_get_uleb(cur);
		name.text = get_text(epoch, cur);
		if (!cur->failed)
			profile_push(epoch->profile, &epoch->names, &name,
				     sizeof(name));
	}
}

void epoch_read_stacks(struct epoch *epoch, struct psample_cursor *cur)
{
	uint32_t highest = 0;

	for (uint32_t id = get_id(cur); psample_more(cur); id++) {
		struct epoch_stack stack = { .id = id };
		uint32_t code = get_id(cur);
		uint32_t distance = code & 1 ? 1 : get_id(cur);

		stack.caller = distance ? id - distance : 0;
		stack.frame = code > 1 ? code / 2 : highest + 1;
		highest = PSAMPLE_MAX(highest, stack.frame);
		append(epoch, &epoch->stacks, &stack, sizeof(stack), cur);
	}
}

static int compare_frames(const void *left, const void *right)
{
	const struct epoch_frame *a = *(struct epoch_frame *const *)left;
	const struct epoch_frame *b = *(struct epoch_frame *const *)right;

	return a->module != b->module ? COMPARE(a->module, b->module) :
					compare_numbers(a->address, b->address);
}

static int compare_names(const void *left, const void *right)
{
	const struct name *a = left, *b = right;

	if (a->module != b->module)
		return COMPARE(a->module, b->module);
	if (a->start != b->start)
		return compare_numbers(a->start, b->start);
	return a->size != b->size ? compare_numbers(b->size, a->size) :
				    strcmp(b->text, a->text);
}

/* One sweep over frames and names, both in the order of their addresses. */
static void name_frames(struct epoch *epoch)
{
	struct epoch_frame **frames = profile_alloc(
		epoch->profile, epoch->frames.count, sizeof(*frames));
	struct name *names = epoch->names.items;
	const struct name *open = NULL;
	uint32_t count = epoch->frames.count, next = 0;

	for (uint32_t i = 0; i < count; i++)
		frames[i] = (struct epoch_frame *)epoch->frames.items + i;
	psample_sort(frames, count, sizeof(*frames), compare_frames);
	psample_sort(names, epoch->names.count, sizeof(*names), compare_names);
	for (uint32_t i = 0; i < count; i++) {
		struct epoch_frame *frame = frames[i];

		while (next < epoch->names.count &&
		       (names[next].module < frame->module ||
			(names[next].module == frame->module &&
			 names[next].start <= frame->address))) {
			names[next].outer = open;
			open = &names[next++];
		}
		while (open && (open->module != frame->module ||
				frame->address - open->start >= open->size))
			open = open->outer;
		if (open) {
			frame->name = *open->text ? open->text : NULL;
			frame->start = open->start;
		}
	}
	psample_free(&epoch->profile->memory, frames);
}

static uint32_t merge_frame(struct profile *profile, uint32_t module,
			    const struct epoch_frame *from)
{
	struct frame key = { .address = from->address, .module = module };

	for (;;) {
		uint32_t known = profile->frames.array.count;
		uint32_t id = table_add(&profile->frames, &key);
		struct frame *frame = frame_at(profile, id);

		if (id > known || (!frame->name && from->start != NO_START)) {
			frame->start = from->start;
			frame->name = from->name;
		}
		if (!from->name || frame->name == from->name || key.variant)
			return id;
		key.variant = psample_crc32(0, from->name, strlen(from->name)) |
			      1;
	}
}

static uint32_t damaged_frame(struct profile *profile)
{
	const struct epoch_frame frame = { .start = NO_START };
	struct module module = { .kind = PSAMPLE_KIND_LABEL };

	module.path = profile_format(profile, DAMAGED);
	return merge_frame(profile, add_module(profile, &module), &frame);
}

static uint32_t add_stack(struct epoch *epoch, uint32_t caller, uint32_t frame)
{
	struct profile *profile = epoch->profile;
	struct stack *outer = caller ? stack_at(profile, caller) : NULL;
	struct stack stack = { caller, frame,
			       .depth = outer ? outer->depth + 1 : 1 };
	uint32_t *id = outer ? &outer->callee : NULL;

	if (!id || (*id && stack_at(profile, *id)->frame != frame))
		id = find_branch(&profile->branches, caller, frame);
	if (*id)
		return *id;
	*id = profile->stacks.count + 1;
	profile_push(profile, &profile->stacks, &stack, sizeof(stack));
	epoch->too_deep |= stack.depth > MAX_STACK_DEPTH;
	return profile->stacks.count;
}

static uint32_t damaged_stack(struct epoch *epoch)
{
	return add_stack(epoch, 0, damaged_frame(epoch->profile));
}

static void merge_stack(struct epoch *epoch, struct epoch_stack *stack)
{
	const struct epoch_frame *frame = search(
		&epoch->frames, sizeof(struct epoch_frame), stack->frame);
	uint32_t caller = 0, innermost = frame ? frame->merged : 0;

	if (stack->caller) {
		const struct epoch_stack *outer =
			search(&epoch->stacks, sizeof(struct epoch_stack),
			       stack->caller);

		caller = outer ? outer->merged : 0;
		stack->damaged = !caller || outer->damaged;
		if (!caller)
			caller = damaged_stack(epoch);
	}
	if (!innermost) {
		stack->damaged = true;
		innermost = damaged_frame(epoch->profile);
	}
	stack->merged = add_stack(epoch, caller, innermost);
}

uint32_t epoch_thread(struct epoch *epoch, uint32_t id)
{
	const struct alias *thread = find(&epoch->threads, id);
	struct thread unknown = { 0 };

	if (thread)
		return thread->merged;
	unknown.comm = profile_format(epoch->profile, DAMAGED);
	return profile_thread(epoch->profile, unknown);
}

static const struct epoch_stack *find_stack(const struct epoch *epoch,
					    uint32_t id)
{
	return search(&epoch->stacks, sizeof(struct epoch_stack), id);
}

uint32_t epoch_stack(struct epoch *epoch, uint32_t id)
{
	const struct epoch_stack *stack = find_stack(epoch, id);

	return stack ? stack->merged : damaged_stack(epoch);
}

uint32_t epoch_span(const struct epoch *epoch, uint32_t id)
{
	const struct alias *span = id ? find(&epoch->spans, id) : NULL;

	return span ? span->merged : 0;
}

static void merge_count(struct epoch *epoch, struct count count)
{
	struct profile *profile = epoch->profile;
	const struct epoch_stack *stack = find_stack(epoch, count.stack);

	if (!find(&epoch->threads, count.thread) || !stack || stack->damaged)
		epoch->orphans += count.count;
	count.thread = epoch_thread(epoch, count.thread);
	count.stack = epoch_stack(epoch, count.stack);
	if (ON_HOST)
		count.span = epoch_span(epoch, count.span);
	add_count(&profile->counts, &count);
	frame_at(profile, stack_at(profile, count.stack)->frame)->self +=
		count.count;
}

void epoch_end(struct epoch *epoch)
{
	name_frames(epoch);
	for (uint32_t i = 0; i < epoch->frames.count; i++) {
		struct epoch_frame *frame =
			(struct epoch_frame *)epoch->frames.items + i;
		const struct alias *module =
			find(&epoch->modules, frame->module);

		if (module)
			frame->merged = merge_frame(epoch->profile,
						    module->merged, frame);
	}
	for (uint32_t i = 0; i < epoch->stacks.count; i++)
		merge_stack(epoch,
			    (struct epoch_stack *)epoch->stacks.items + i);
	FOR_EACH(const struct count, count, &epoch->counts)
		merge_count(epoch, *count);
	FOR_EACH_EXTENSION(extension, epoch->profile)
		if (extension->end_epoch)
			extension->end_epoch(extension, epoch);

	psample_table_free(&epoch->threads);
	psample_table_free(&epoch->modules);
	if (ON_HOST)
		psample_table_free(&epoch->spans);
	psample_array_free(&epoch->profile->memory, &epoch->frames);
	psample_array_free(&epoch->profile->memory, &epoch->stacks);
	psample_table_free(&epoch->counts);
	psample_array_free(&epoch->profile->memory, &epoch->names);
}
