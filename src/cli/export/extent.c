#include "extent.h"

static void mark_used(struct profile *profile, const struct event *event,
		      struct extent *extents)
{
	bool *used = profile_alloc(profile, profile->stacks.count + 1, 1);

	FOR_EACH_IN(const struct count, count, &event->counts) {
		for (uint32_t id = count->stack; id && !used[id];
		     id = stack_at(profile, id)->caller) {
			uint32_t frame = stack_at(profile, id)->frame;

			used[id] = true;
			extents[frame_at(profile, frame)->module].is_used =
				true;
		}
	}
	psample_free(&profile->memory, used);
}

struct extent *find_extents(struct profile *profile)
{
	uint32_t count = profile->modules.array.count;
	struct extent *extents =
		profile_alloc(profile, count + 1, sizeof(*extents));

	for (uint32_t id = 1; id <= count; id++) {
		const struct module *module = module_at(profile, id);

		if (module->kind == PSAMPLE_KIND_ELF) {
			extents[id].start = module->text_address;
			extents[id].end =
				module->text_address + module->text_size;
		}
	}
	FOR_EACH(const struct frame, frame, &profile->frames) {
		struct extent *extent = &extents[frame->module];
		uint64_t start = PSAMPLE_MIN(frame->start, frame->address);

		if (start < extent->start || extent->start == extent->end)
			extent->start = start;
		extent->end = PSAMPLE_MAX(extent->end, frame->address + 1);
		extent->self += frame->self;
		extent->has_lines |= frame->file != NULL;
	}
	for (uint32_t id = 1; id <= count; id++) {
		const struct module *module = module_at(profile, id);

		extents[id].offset = extents[id].start - module->text_address +
				     module->text_offset;
	}
	FOR_EACH_EVENT(event, profile)
		mark_used(profile, event, extents);
	return extents;
}
