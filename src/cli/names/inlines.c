/* Gives frames their source lines, and adds those that were inlined. */
#include "inlines.h"

#include "addr2line.h"

static void add_places(struct addr2line *addr2line, uint32_t id,
		       const struct place *place)
{
	struct profile *profile = addr2line->profile;

	while (place) {
		frame_at(profile, id)->file = place->file;
		frame_at(profile, id)->line = place->line;
		place = place_at(addr2line, place->inner);
		if (place)
			id = profile_add_inlinee(
				profile, id,
				place->function ?
					place->function :
					profile_format(profile, "[unknown]"));
	}
}

void add_inlines(struct source *source, struct sites *sites,
		 const char *program)
{
	struct profile *profile = source->profile;
	uint32_t nr_frames = profile->frames.array.count;
	uint32_t *places =
		profile_alloc(profile, nr_frames + 1, sizeof(*places));
	struct addr2line addr2line;

	addr2line_init(&addr2line, profile, program);
	for (uint32_t id = 1; id <= profile->modules.array.count; id++) {
		const struct module *module = module_at(profile, id);

		if (!module->symbol_file ||
		    !source_open(source, module->symbol_file) ||
		    !source_locate(source, module, &sites[id]))
			continue;
		addr2line_find(&addr2line, source, &sites[id]);
		FOR_EACH_IN(const struct site, site, &sites[id])
			places[site->frame - frame_at(profile, 1)] =
				site->place;
	}
	/* Only now, since new frames move those that the sites point to. */
	for (uint32_t i = 0; i < nr_frames; i++)
		add_places(&addr2line, i + 1, place_at(&addr2line, places[i]));
	addr2line_free(&addr2line);
	psample_free(&profile->memory, places);
}
