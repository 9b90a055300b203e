/* The walk of a user stack, from registers and a copy of its top. */
#ifndef PSAMPLE_UNWIND_WALK_H
#define PSAMPLE_UNWIND_WALK_H

#include "../arch/arch.h"
#include "outcome.h"

/* Where a run-time address lies. */
struct psample_place {
	struct psample_module *module; /* NULL if unmapped */
	struct psample_elf *elf;       /* NULL if there is none to be read */
	const char *path; /* also "[vdso]", "[sigpage]", "[anon]" */
	uint64_t pc;	  /* at run time */
	uint64_t address; /* in the module */
};

/* A task's executable mappings, and its memory. */
struct psample_locator {
	/* Fills in all of @place, and returns whether @pc is in one. */
	int (*locate)(void *context, uint64_t pc, struct psample_place *place);
	/* Reads PSAMPLE_WINDOW_SIZE bytes, if it can. May be NULL. */
	int (*peek)(void *context, psample_word address, void *bytes);
	void *context;
};

enum {
	PSAMPLE_MAX_REGS = 33,
	PSAMPLE_MAX_DEPTH = 1024,
	PSAMPLE_WINDOW_SIZE = 1024
};

/* A thread at one instant. */
struct psample_snapshot {
	uint16_t machine; /* an enum psample_machine: the task's own */
	uint8_t word, big_endian;
	uint64_t known;	      /* a bit for each of .regs */
	const uint8_t *stack; /* from the stack pointer up */
	uint32_t stack_size;
	int cut; /* the copy took all its room, so the stack may go on */
	uint64_t regs[PSAMPLE_MAX_REGS]; /* numbered as perf events do */
};

/* The sample_regs_user for a kernel that uname() calls @machine. */
uint64_t psample_sample_regs_user(const char *machine);

/* Fills in all but the stack, from a sample's PERF_SAMPLE_REGS_USER. */
void psample_snapshot_from_perf(struct psample_snapshot *snapshot, uint64_t abi,
				uint64_t mask, const uint64_t *regs);

/* Makes @sp and @pc its only registers. Returns whether .machine is carried. */
int psample_snapshot_set_sp_pc(struct psample_snapshot *snapshot, uint64_t sp,
			       uint64_t pc);

/*
 * The name of the page at @pc if every process has it and no record tells of
 * it, with the *@offset in it; or NULL.
 */
const char *psample_fixed_page(uint64_t pc, uint64_t *offset);

/* 0 for a machine that this build does not carry. */
uint64_t psample_snapshot_pc(const struct psample_snapshot *snapshot);

/* 0 for a machine that this build does not carry. */
uint64_t psample_snapshot_sp(const struct psample_snapshot *snapshot);

/*
 * For a thread in the kernel: whether exec or exit has discarded its stack. On
 * x86, whose samples do not tell one system call from another, a stack that was
 * swapped out during a call passes for that too.
 */
int psample_stack_is_gone(const struct psample_snapshot *snapshot);

/*
 * Frames, innermost first. A caller's place is its return address minus one,
 * after the Thumb or MIPS16 bit was cleared.
 */
struct psample_trace {
	struct psample_place *places;
	unsigned depth, capacity;
};

struct psample_unwinder;

/* One allocation holds all that it will need; NULL if there is no room. */
struct psample_unwinder *psample_unwinder_new(struct psample_memory *memory);

/* Fills @trace with the frames of @snapshot, its own pc first if known. */
enum psample_outcome psample_unwind(struct psample_unwinder *unwinder,
				    const struct psample_snapshot *snapshot,
				    const struct psample_locator *locator,
				    struct psample_trace *trace);

/*
 * Fills @trace from the kernel's frame-pointer @chain, whose first entry is the
 * pc. It keeps the frames that pass the checks. Whatever registers and stack
 * @snapshot has give the callers of innermost functions without a frame.
 */
enum psample_outcome
psample_unwind_chain(struct psample_unwinder *unwinder,
		     const struct psample_snapshot *snapshot,
		     const uint64_t *chain, unsigned length,
		     const struct psample_locator *locator,
		     struct psample_trace *trace);

/* The start of the function around @address, with no symbols; or 0. */
psample_word psample_function_start(struct psample_unwinder *unwinder,
				    struct psample_elf *elf,
				    psample_word address);

#endif
