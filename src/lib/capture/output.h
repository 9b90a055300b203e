/* Hands one capture's chunks to a write callback, as bytes or as lines. */
#ifndef PSAMPLE_PROFILE_OUTPUT_H
#define PSAMPLE_PROFILE_OUTPUT_H

#include "../api.h"
#include "armor.h"
#include "writer.h"

struct psample_output {
	psample_write_fn *write;
	void *context;
	struct psample_armor *armor; /* NULL for plain bytes */
	uint16_t sequence;
	uint8_t ended; /* the capture's last chunk has been put */
	unsigned size, sent, line_size, line_sent;
	char line[PSAMPLE_ARMOR_LINE];
	uint8_t bytes[2 * PSAMPLE_MAX_PAYLOAD];
};

/* Begins a capture. */
void psample_output_begin(struct psample_output *output);

/* Returns whether there was room, which there is after a flush. */
int psample_output_put(struct psample_output *output,
		       const struct psample_chunk *chunk);

/*
 * Writes what was put; with @pause, also what a console would hold back for
 * more. Returns 0, 1 if it stopped to keep the step short, -EAGAIN or the
 * callback's error.
 */
int psample_output_flush(struct psample_output *output, int pause);

#endif
