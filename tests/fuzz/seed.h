/* Lets a unit test hand the inputs that it makes to a fuzzer. */
#ifndef SEED_H
#define SEED_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Does nothing unless tests/fuzz/run has asked for seeds. */
static inline void keep_seed(const void *data, size_t size)
{
	static unsigned count;
	const char *folder = getenv("SEEDS");
	char path[4096];
	FILE *file;

	if (!folder)
		return;
	do {
		snprintf(path, sizeof(path), "%s/%u", folder, count++);
		file = fopen(path, "wx");
	} while (!file && errno == EEXIST);
	if (!file || fwrite(data, 1, size, file) != size || fclose(file))
		abort();
}

#endif
