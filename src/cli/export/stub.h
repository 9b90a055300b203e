/*
 * perf.data holds no names, and perf reads them from the files that it names.
 * A stub is an ELF file with nothing but names, for code that is not here.
 */
#ifndef EXPORT_STUB_H
#define EXPORT_STUB_H

#include "cli/read/profile.h"

/* Function i starts STUB_TEXT + i * STUB_STEP bytes into the file. */
enum {
	STUB_TEXT = 128,
	STUB_STEP = 4
};

/* @functions holds their IDs. Exits with a message if it cannot be written. */
void write_stub(struct profile *profile, const char *path, uint32_t machine,
		const struct psample_array *functions);

#endif
