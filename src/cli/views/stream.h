/* Buffered text for a file, a pipe or a terminal. It spares boards stdio. */
#ifndef VIEWS_STREAM_H
#define VIEWS_STREAM_H

#include <stdbool.h>

#include "lib/base/base.h"

/* For one that is open already, set .fd and leave the rest zero. */
struct output {
	int fd;
	int error;		/* of the first write that failed, or 0 */
	const char *path;	/* NULL for standard output */
	unsigned columns, rows; /* of a terminal; otherwise 0 */
	bool colour;
	size_t used;
	char buffer[4096];
};

/* Both exit with a message if they fail. A @path of NULL or "-" is stdout. */
void open_output(struct output *out, const char *path);
void close_output(struct output *out);

/* Returns whether all that it was ever given has been written. */
bool flush_output(struct output *out);

/* A terminal gets each line at once. */
void put_output(struct output *out, const void *data, size_t size);

/* For our own words and numbers only; names go through print.h. */
void print(struct output *out, const char *format, ...) PSAMPLE_PRINTF(2);

#endif
