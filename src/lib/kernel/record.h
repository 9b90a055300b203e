/* The records that the kernel writes to a ring. */
#ifndef PSAMPLE_KERNEL_RECORD_H
#define PSAMPLE_KERNEL_RECORD_H

#include "../base/mmap.h"
#include "perf.h"

/* What was asked of the kernel, and so what its records hold. */
struct psample_layout {
	uint32_t fields; /* PSAMPLE_FIELD_* */
	uint32_t nr_regs;
	uint64_t regs; /* a bit for each */
};

/* It points into the record's bytes. Only its own type's members are set. */
struct psample_record {
	uint32_t type, misc;
	uint32_t pid, tid;
	uint32_t writer; /* the thread whose event wrote it */
	uint64_t time, id;

	uint64_t ip, period;
	const uint64_t *chain, *regs;
	const uint8_t *stack;
	uint32_t chain_length, stack_size, stack_room;
	uint32_t abi; /* 0 if there are no .regs */

	uint32_t parent_pid, parent_tid;
	const char *comm;
	uint64_t lost;
	struct psample_mmap mmap;
};

/* Where the time is in a record of that type and size. */
static inline uint32_t psample_time_offset(const struct psample_layout *layout,
					   struct psample_record_head head)
{
	if (head.type == PSAMPLE_RECORD_SAMPLE)
		return 24;
	return head.size - (layout->fields & PSAMPLE_FIELD_ID ? 16u : 8u);
}

/* @bytes are aligned to 8. Returns 0, or -EBADMSG. */
int psample_record_parse(struct psample_record *record,
			 const struct psample_layout *layout, const void *bytes,
			 size_t size);

#endif
