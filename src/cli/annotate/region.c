#include "region.h"

#include <elf.h>

#include "cli/names/debuginfod.h"

enum {
	/* Where no function is known, samples this close are of one region. */
	NEARBY_BYTES = 64,
	MAX_REGION_BYTES = 4 << 20
};

const struct frame *frame_called(const struct profile *profile,
				 const struct frame *frame, const char *name)
{
	while (frame && (!frame->name || strcmp(frame->name, name)))
		frame = inlinee_of(profile, frame);
	return frame;
}

static bool is_part_of(const struct profile *profile, const struct frame *frame,
		       const struct region *region)
{
	const struct function *function =
		function_at(profile, region->function);

	if (frame->inlined || frame->module != region->module)
		return false;
	if (frame->start == NO_START)
		return function->unnamed && frame->address >= region->start &&
		       frame->address <= region->last;
	return frame->start == region->start &&
	       (!function->inlined ||
		frame_called(profile, frame, function->name));
}

static void take_in_neighbours(const struct profile *profile,
			       struct region *region)
{
	for (uint64_t size = UINT64_MAX;
	     size != region->last - region->start;) {
		size = region->last - region->start;
		FOR_EACH(const struct frame, frame, &profile->frames) {
			uint64_t address = frame->address;

			if (frame->module != region->module ||
			    frame->start != NO_START || !frame->self ||
			    address + NEARBY_BYTES < region->start ||
			    address > region->last + NEARBY_BYTES)
				continue;
			region->start = PSAMPLE_MIN(region->start, address);
			region->last = PSAMPLE_MAX(region->last, address);
		}
	}
}

static void add_up(const struct profile *profile, struct region *region)
{
	FOR_EACH(const struct frame, frame, &profile->frames) {
		if (!is_part_of(profile, frame, region))
			continue;
		region->samples += innermost(profile, frame)->self;
		region->weight += innermost(profile, frame)->self_weight;
		region->last = PSAMPLE_MAX(region->last, frame->address);
		region->has_lines |= frame->file || frame->inlinee;
	}
}

static int by_weight(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(b->weight, a->weight) :
					COMPARE(a->start, b->start);
}

void find_regions(struct profile *profile, struct psample_table *regions)
{
	TABLE_INIT(regions, profile, struct region, function);
	FOR_EACH(const struct frame, frame, &profile->frames) {
		const struct frame *found = frame;
		struct region key = { .start = frame->start,
				      .module = frame->module };
		struct region *region;

		if (frame->inlined || !innermost(profile, frame)->self)
			continue;
		while (found && !function_at(profile, found->function)->wanted)
			found = inlinee_of(profile, found);
		if (!found)
			continue;
		key.function = found->function;
		if (key.start == NO_START)
			key.start = frame->address;
		region = table_item(regions, &key);
		region->outer = frame->function;
		region->last = frame->address;
		if (frame->start == NO_START)
			take_in_neighbours(profile, region);
	}
	FOR_EACH(struct region, region, regions)
		add_up(profile, region);
	psample_sort(regions->array.items, regions->array.count,
		     sizeof(struct region), by_weight);
}

/* A little past its last sample, but not into a function that is known. */
static uint64_t guess_size(const struct profile *profile,
			   const struct region *region)
{
	uint64_t end = region->last + NEARBY_BYTES;

	FOR_EACH(const struct frame, frame, &profile->frames)
		if (frame->module == region->module &&
		    frame->start > region->last)
			end = PSAMPLE_MIN(end, frame->start);
	return end - region->start;
}

/* Returns what to add to a frame's address to get the file's. */
static uint64_t find_extent(struct region *region, struct source *source)
{
	const struct module *module =
		module_at(source->profile, region->module);
	struct frame frame = { .address = region->start };
	struct site site = { .address = region->start, .frame = &frame };
	bool has_modes = module->machine == EM_MIPS ||
			 module->machine == EM_ARM;
	struct code *code = &region->code;
	uint64_t size;

	name_sites(source, module, &(struct sites){ &site, 1 });
	region->is_whole = frame.name && frame.start == region->start &&
			   region->last - region->start < site.size;
	size = region->is_whole ? site.size :
				  guess_size(source->profile, region);
	code->start = site.address & ~(uint64_t)has_modes;
	code->end = code->start + PSAMPLE_MIN(size, (uint64_t)MAX_REGION_BYTES);
	FOR_EACH(const struct frame, at, &source->profile->frames)
		if (has_modes && is_part_of(source->profile, at, region) &&
		    innermost(source->profile, at)->self)
			code->is_compact |= (at->address | region->start) % 4;
	return site.address - region->start;
}

static int by_address(const void *left, const void *right)
{
	const struct instruction *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

/* The one that holds @address, or NULL. */
static struct instruction *instruction_at(const struct code *code,
					  uint64_t address)
{
	struct instruction *all = code->instructions.items;
	uint32_t low = 0, high = code->instructions.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (all[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &all[low - 1] : NULL;
}

/* Without instructions, the sampled addresses stand in for them. */
static void add_samples(struct region *region, struct profile *profile,
			uint64_t shift)
{
	struct psample_array *all = &region->code.instructions;
	bool is_bare = !all->count;

	FOR_EACH(const struct frame, frame, &profile->frames) {
		const struct frame *inner = innermost(profile, frame);
		struct instruction *instruction;

		if (!inner->self || !is_part_of(profile, frame, region))
			continue;
		if (is_bare) {
			instruction = profile_append(profile, all,
						     sizeof(*instruction));
			instruction->address = frame->address + shift;
			instruction->text = "";
		} else {
			instruction = instruction_at(&region->code,
						     frame->address + shift);
		}
		if (!instruction)
			instruction = all->items;
		instruction->samples += inner->self;
		instruction->weight += inner->self_weight;
	}
	psample_sort(all->items, all->count, sizeof(struct instruction),
		     by_address);
}

/* A profile of their own gets them names and lines as any frames do. */
static void name_instructions(struct region *region, struct profile *profile,
			      struct names_options options, uint64_t shift)
{
	const struct module *module = module_at(profile, region->module);
	struct profile *names = profile_alloc(profile, 1, sizeof(*names));
	struct frame key = { .module = 1 };
	struct code *code = &region->code;

	profile_init(names);
	*(struct module *)table_item(&names->modules, module) = *module;
	FOR_EACH_IN(struct instruction, instruction, &code->instructions) {
		/* MIPS16's line tables have the mode bit in their addresses. */
		key.address = (instruction->address - shift) |
			      (module->machine == EM_MIPS);
		instruction->frame = table_add(&names->frames, &key);
		key.address = instruction->target - shift;
		if (module->machine == EM_MIPS)
			key.address &= ~UINT64_C(1);
		if (instruction->target &&
		    module->kind != PSAMPLE_KIND_KERNEL_MODULE)
			instruction->callee = table_add(&names->frames, &key);
	}
	options.inlines = region->has_lines;
	names_from_files(names, &options);
	region->names = names;
}

void region_read(struct region *region, struct profile *profile,
		 const struct names_options *options, struct objdump *objdump)
{
	const struct module *module = module_at(profile, region->module);
	const char *path = module->code_file;
	struct sites none = { &(struct site){ 0 }, 0 };
	struct source source;
	uint64_t shift;

	if (!path)
		path = debuginfod_find(profile, module, "executable", NULL);
	source_init(&source, profile);
	shift = find_extent(region, &source);
	if (path && source_open(&source, path) &&
	    source_locate(&source, module, &none))
		disassemble(objdump, &source, &region->code);
	else
		profile_warn(
			profile,
			"no instructions: this build of %s was not found; give --symbol-dir DIR with a copy, stripped or not",
			base_name(module->path));
	source_free(&source);
	add_samples(region, profile, shift);
	name_instructions(region, profile, *options, shift);
}

void region_free(struct region *region, struct profile *profile)
{
	if (region->names)
		profile_free(region->names);
	psample_free(&profile->memory, region->names);
	psample_array_free(&profile->memory, &region->code.instructions);
}
