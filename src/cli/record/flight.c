/* --last: saves the flight recording, on request and at the end. */
#include <fcntl.h>

#include "lib/base/format.h"
#include "record.h"

/* The next PATH.N that is free. Unlike at the start, a failure is not fatal. */
static bool open_numbered(struct recording *recording)
{
	static char path[sizeof(recording->sink.file.draft) - 16];
	struct sink *sink = &recording->sink;

	*sink = (struct sink){ .file.path = path, .regular = true };
	do {
		psample_format(path, sizeof(path), "%s.%u", recording->path,
			       ++recording->nr_saves);
		sink->file.fd = open(
			path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	} while (sink->file.fd < 0 && errno == EEXIST);
	if (sink->file.fd < 0)
		say("cannot write to %s: %s; recording goes on", path,
		    strerror(errno));
	return sink->file.fd >= 0;
}

void begin_save(struct recording *recording, bool last)
{
	clear_progress(recording);
	if (!recording->has_sink && last) {
		open_sink(&recording->sink, recording->path, false);
		commit_output(&recording->sink.file, true);
	} else if (!recording->has_sink && !open_numbered(recording)) {
		return;
	}
	recording->has_sink = recording->saving = true;
}

void go_on_saving(struct recording *recording, bool last)
{
	struct sink *sink = &recording->sink;

	if (psample_save(recording->ps, write_sink, sink) == -EAGAIN)
		return;
	recording->saving = false;
	sync_sink(sink);
	if (last || !recording->saves_to_files)
		return;
	end_sink(recording);
	if (!sink->error)
		say("saved %s", sink->file.path);
}
