/* The stages that give a sample its whole stack. */
#ifndef PSAMPLE_STACKS_STACKS_H
#define PSAMPLE_STACKS_STACKS_H

#include "../kernel/perf.h"
#include "../pipeline/drain.h"
#include "../pipeline/tracker.h"
#include "../unwind/walk.h"

enum {
	PSAMPLE_DEFAULT_STACK_COPY = 4096 * sizeof(long),
	/* While threads are read, polls come before those can move far. */
	PSAMPLE_HURRIED_POLLS = 64
};

/* What a source knows of a sample's stack. */
struct psample_raw_stack {
	const uint64_t *chain; /* the kernel's own walk */
	unsigned chain_length;
	int goes_on; /* past the copy, and is due to be read there */
	/* The thread's stack as it was when the backlog took the sample. */
	const uint8_t *reading;
	uintptr_t reading_start, reading_size;
	struct psample_snapshot snapshot; /* unless its .word is 0 */
};

/* In the backlog, it is followed by the bytes that its record points to. */
struct psample_queued {
	struct psample_queued *next;
	struct psample_record **stratum; /* which may point to it */
	struct psample_record record;
};

/* Adds the stage that finds the stack in each sample, which has these @regs. */
void psample_add_unpacker(struct psample_setup *setup, uint64_t regs);

/* Returns how many bytes it read of a thread's memory, or an error. */
long psample_read_thread(uint32_t tid, uintptr_t address, void *bytes,
			 size_t size);

/* Asks the kernel for stacks, and adds that stage. */
void psample_ask_for_stacks(struct psample_perf *perf, unsigned stack_bytes);

/* The kernel and its modules. */
struct psample_kernel_code {
	struct psample_modules *modules;
	struct psample_module *kernel;
	struct psample_space *space;
	int listed, hidden, error;
};

/* Finds out where the kernel and its modules lie, unless .listed. */
void psample_list_kernel(struct psample_kernel_code *code);

void psample_locate_kernel(struct psample_kernel_code *code,
			   struct psample_log *log, uint64_t pc,
			   struct psample_frame *frame);

/* It takes the place of the tracker's one frame, also without stacks. */
struct psample_walker {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_unwinder *unwinder;
	struct psample_kernel_code kernel;
	struct psample_module *incomplete;
	struct psample_place *places;
	struct psample_frame *frames;
	unsigned capacity; /* of both, but for one more frame: "[incomplete]" */
	/* A walk that meets new code after this CPU time drops its sample. */
	uint64_t deadline;
	int interrupted;
	const struct psample_queued *queue; /* the backlog, during its walks */
	unsigned hurry; /* for so many polls, samples should not wait */
	uint32_t
		nr_examined; /* the unwinder's, at the last look at the clock */
	uint64_t outcomes[PSAMPLE_NR_OUTCOMES];
};

/* NULL if it fails. */
struct psample_walker *psample_add_walker(struct psample_tracker *tracker);

/* Without registers to say so, the code at @pc tells what machine runs it. */
void psample_guess_machine(struct psample_tracker *tracker,
			   const struct psample_record *record, uint64_t pc,
			   struct psample_snapshot *snapshot);

/* A profile's .start_of(). */
uint64_t psample_start_of(void *walker, struct psample_module *module,
			  uint64_t address, uint64_t deadline);

/* Adds nothing if the memory is too small for a few records. */
void psample_add_backlog(const struct psample_pipeline *pipeline,
			 struct psample_walker *walker, size_t longest_record);

#endif
