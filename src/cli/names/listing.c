#include "listing.h"

#include "debuginfod.h"
#include "lib/base/system.h"

enum {
	MAX_SOURCE_SIZE = 64 << 20,
	MAX_LINE_TEXT = 400
};

struct listing {
	const char *file;
	/* The key ends here. */
	bool was_sought;
	char *text;
	struct psample_array lines; /* pointers into it */
};

void listings_init(struct listings *listings, struct profile *profile,
		   const struct names_options *options)
{
	*listings = (struct listings){ .profile = profile, .options = options };
	TABLE_INIT(&listings->files, profile, struct listing, file);
}

void listings_free(struct listings *listings)
{
	struct psample_memory *memory = &listings->profile->memory;

	FOR_EACH(struct listing, listing, &listings->files) {
		psample_free(memory, listing->text);
		psample_array_free(memory, &listing->lines);
	}
	psample_table_free(&listings->files);
}

static bool read_listing(struct profile *profile, struct listing *listing,
			 const char *path)
{
	struct stat status;
	int fd = path ? psample_open_file(path, &status) : -1, size;
	size_t room;

	if (fd < 0)
		return false;
	room = (size_t)PSAMPLE_MIN(status.st_size, MAX_SOURCE_SIZE) + 1;
	listing->text = profile_alloc(profile, room, 1);
	size = psample_read_text(fd, listing->text, room);
	for (int i = 0; i < size; i++) {
		char *at = listing->text + i;

		if (!i || at[-1] == '\n')
			*(char **)profile_append(profile, &listing->lines,
						 sizeof(at)) = at;
		if (*at == '\t')
			*at = ' ';
	}
	return true;
}

/* Tries the whole path under @dir, and then ever less of its end. */
static bool read_moved(struct profile *profile, struct listing *listing,
		       const char *dir)
{
	for (const char *end = listing->file; end; end = strchr(end + 1, '/'))
		if (!*end)
			break;
		else if (read_listing(profile, listing,
				      profile_format(profile, "%s/%s", dir,
						     end)))
			return true;
	return false;
}

static bool seek(struct listings *listings, struct listing *listing,
		 const struct module *module)
{
	const struct folders *dirs = &listings->options->source_dirs;
	struct profile *profile = listings->profile;

	for (unsigned i = 0; i < dirs->count; i++)
		if (read_moved(profile, listing, dirs->paths[i]))
			return true;
	return read_listing(profile, listing, listing->file) ||
	       read_listing(profile, listing,
			    debuginfod_find(profile, module, "source",
					    listing->file));
}

const char *line_text(struct listings *listings, const struct module *module,
		      const char *file, uint32_t line)
{
	struct listing *listing = table_item(&listings->files, &file);
	const char *text;

	if (!listing->was_sought && !seek(listings, listing, module) &&
	    !listings->missing)
		listings->missing = file;
	listing->was_sought = true;
	if (line - 1 >= listing->lines.count)
		return NULL;
	text = ((char **)listing->lines.items)[line - 1];
	text += strspn(text, " ");
	return profile_string(listings->profile, text,
			      PSAMPLE_MIN(strcspn(text, "\r\n"),
					  (size_t)MAX_LINE_TEXT));
}

void print_missing_source(const struct listings *listings, struct output *out)
{
	if (listings->missing)
		print_line(
			out,
			"No source at %s; give --source-dir DIR if it has moved",
			listings->missing);
}
