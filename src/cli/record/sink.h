/* Where a capture goes: a file, a pipe or a console, without ever blocking. */
#ifndef RECORD_SINK_H
#define RECORD_SINK_H

#include <sys/types.h>

#include "cli/cli.h"

struct sink {
	bool regular;  /* a file, which takes whatever it is given */
	bool may_wait; /* its descriptor blocks, so poll before writing */
	bool terminal;
	bool blocked;
	int error;
	uint64_t bytes, synced_bytes;
	pid_t syncer;
	int sync_fd;
	struct new_file file;
};

/* Exits if it cannot. With a @path of "-", it is standard output. */
void open_sink(struct sink *sink, const char *path, bool console);

/* A psample_write_fn. */
long write_sink(void *sink, const void *data, size_t size);

/* Starts putting what was written on storage, against a power cut. */
void sync_sink(struct sink *sink);

/* Returns the process that is still syncing it, or 0. */
pid_t close_sink(struct sink *sink);

#endif
