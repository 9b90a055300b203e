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
	int keeps; /* chunks stay in the queue, for a flight recording */
	struct psample_chunk *kept; /* the last of those that was put */
	uint16_t sequence;
	uint8_t ended; /* the capture's last chunk has been put */
	unsigned size, sent, line_size, line_sent;
	char line[PSAMPLE_ARMOR_LINE];
	uint8_t bytes[2 * PSAMPLE_MAX_PAYLOAD];
};

/* Begins a capture. */
void psample_output_begin(struct psample_output *output);

/*
 * Writes some of @writer's queue, up to the capture's end. Returns 0, 1 if
 * there is more, -EAGAIN or the callback's error.
 */
int psample_output_step(struct psample_output *output,
			struct psample_writer *writer);

#endif
