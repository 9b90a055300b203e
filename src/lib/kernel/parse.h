/* From the bytes in a ring to the pipeline's records. */
#ifndef PSAMPLE_KERNEL_PARSE_H
#define PSAMPLE_KERNEL_PARSE_H

#include "../base/cursor.h"
#include "../pipeline/record.h"
#include "abi.h"

/* Where the time is in a record of that type and size. */
static inline uint32_t
psample_time_offset(struct psample_perf_event_header header)
{
	if (header.type == PSAMPLE_PERF_RECORD_SAMPLE)
		return 24;
	return header.size - 16u;
}

/* A word in our own byte order, which spares psample_get()'s work. */
uint64_t psample_take64(struct psample_cursor *cur);

/*
 * Returns 0, or -EBADMSG. What follows a sample's ID depends on its event, and
 * is left in .rest.
 */
int psample_record_parse(struct psample_record *record, const void *bytes,
			 size_t size);

#endif
