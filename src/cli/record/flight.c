/* --last: saves the flight recording, on request and at the end. */
#include <fcntl.h>
#include <unistd.h>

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
	} while (!access(path, F_OK));
	open_draft(&sink->file);
	if (sink->file.fd < 0)
		say("cannot write to %s: %s; recording goes on", path,
		    strerror(errno));
	return sink->file.fd >= 0;
}

bool take_trigger(struct recording *recording)
{
	if (!recording->nr_triggers)
		return false;
	clear_progress(recording);
	if (!--recording->nr_triggers)
		say("--trigger saves for the last time; --trigger-limit allows more");
	return true;
}

/* The target's files must not use up the descriptor that a save needs. */
void hold_descriptor(struct recording *recording)
{
	if (!recording->has_sink && recording->spare_fd <= 0)
		recording->spare_fd = open("/", O_RDONLY | O_CLOEXEC);
}

void begin_save(struct recording *recording, bool last)
{
	clear_progress(recording);
	if (recording->spare_fd > 0)
		close(recording->spare_fd);
	recording->spare_fd = 0;
	if (!recording->has_sink && last)
		open_sink(&recording->sink, recording->path, false);
	else if (!recording->has_sink && !open_numbered(recording))
		return;
	recording->has_sink = recording->saving = true;
}

/* A save that failed takes no name, and leaves any earlier capture in place. */
static void discard_save(struct recording *recording)
{
	struct sink *sink = &recording->sink;

	say("cannot write to %s: %s; this save is dropped%s", sink->file.path,
	    strerror(sink->error),
	    sink->error == ENOMEM ?
		    "" :
		    "; make room, or choose another place with -o");
	abandon_output(&sink->file);
	sink->bytes = 0;
	recording->has_sink = false;
}

void go_on_saving(struct recording *recording, bool last)
{
	struct sink *sink = &recording->sink;
	int error = psample_save(recording->ps, write_sink, sink);

	if (error == -EAGAIN)
		return;
	recording->saving = false;
	if (!sink->error)
		sink->error = -error;
	if (sink->error && recording->saves_to_files) {
		discard_save(recording);
		return;
	}
	/* Whoever waits for the file must find all of it. */
	commit_output(&sink->file, last);
	sync_sink(sink);
	if (last || !recording->saves_to_files)
		return;
	end_sink(recording);
	if (!sink->error)
		say("saved %s", sink->file.path);
}
