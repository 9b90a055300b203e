/* Call chains, registers and stack copies, in the samples of perf events. */
#include <sys/utsname.h>

#include "stacks.h"

/* Old C libraries lack the number, and then the call just fails. */
#ifdef SYS_process_vm_readv
#define PSAMPLE_SYS_READ_PROCESS SYS_process_vm_readv
#else
#define PSAMPLE_SYS_READ_PROCESS (-1L)
#endif

enum {
	/* Enough to get out of the innermost functions that have no frame. */
	PSAMPLE_FP_STACK_COPY = 256,
	PSAMPLE_NR_ENDS = 64,
	PSAMPLE_FIRST_RETRY = 16000, /* nanoseconds */
	PSAMPLE_LONGEST_CHAIN = 4352 /* bytes, with the registers */
};

struct psample_end {
	uintptr_t key;	     /* where a recent copy ended, plus its thread */
	uint64_t due, delay; /* of the next try */
};

struct psample_unpacker {
	struct psample_stage stage;
	uint64_t regs; /* a bit for each that a sample has */
	unsigned nr_regs;
	uint32_t room; /* for the last copy */
	struct psample_raw_stack stack;
	struct psample_end ends[PSAMPLE_NR_ENDS];
};

/* A count or a size, which no record has room for if it is large. */
static uint32_t psample_take_size(struct psample_cursor *cur)
{
	uint64_t size = psample_take64(cur);

	cur->failed |= size > UINT16_MAX;
	return (uint16_t)size;
}

static const uint64_t *psample_take_words(struct psample_cursor *cur,
					  uint32_t count)
{
	return (const uint64_t *)(const void *)psample_skip(cur, 8 * count);
}

static void psample_take_snapshot(struct psample_cursor *cur,
				  struct psample_unpacker *unpacker,
				  struct psample_snapshot *snapshot)
{
	uint32_t abi = psample_take_size(cur);
	const uint64_t *regs =
		psample_take_words(cur, abi ? unpacker->nr_regs : 0);
	uint32_t room = psample_take_size(cur);
	const uint8_t *stack = psample_skip(cur, room);
	uint32_t size = room ? psample_take_size(cur) : 0;

	if (!abi || cur->failed || size > room)
		return;
	psample_snapshot_from_perf(snapshot, abi, unpacker->regs, regs);
	snapshot->stack = stack;
	snapshot->stack_size = size;
	snapshot->cut = size == room;
	unpacker->room = room;
}

long psample_read_thread(uint32_t tid, uintptr_t address, void *bytes,
			 size_t size)
{
	uintptr_t to[] = { (uintptr_t)bytes, size }, from[] = { address, size };
	long got = psample_syscall(PSAMPLE_SYS_READ_PROCESS, (long)tid, to, 1L,
				   from, 1L, 0L);

	return got < 0 ? -errno : got;
}

/*
 * A copy also ends at a page that was never touched, as in a large buffer.
 * Reading a byte of each maps the page of zeros there, for the samples to come.
 * Returns whether there was any such page at @end.
 */
static int psample_bridge_hole(const struct psample_unpacker *unpacker,
			       uint32_t tid, uintptr_t sp, uintptr_t end)
{
	uintptr_t at = end;
	char byte;

	while (!unpacker->stack.snapshot.cut && sp &&
	       at - sp < unpacker->room &&
	       psample_read_thread(tid, at, &byte, 1) > 0)
		at += 4096;
	return at != end;
}

/*
 * Whether the stack is due to be read past its copy. Only the walk can tell if
 * it goes on there, and may come a second later. So each new end of a copy is
 * tried at once, and then ever more seldom.
 */
static int psample_try_end(struct psample_unpacker *unpacker,
			   const struct psample_record *sample)
{
	const struct psample_snapshot *snapshot = &unpacker->stack.snapshot;
	uintptr_t sp = (uintptr_t)psample_snapshot_sp(snapshot);
	/* A copy may stop a little short of the page that failed. */
	uintptr_t end = (sp + snapshot->stack_size + 255) & ~(uintptr_t)4095;
	struct psample_end *tried =
		&unpacker->ends[(end / 4096 + sample->tid) % PSAMPLE_NR_ENDS];
	int bridged;

	if (tried->key != end + sample->tid)
		tried->delay = PSAMPLE_FIRST_RETRY;
	else if (!PSAMPLE_WITH_RARE || sample->time < tried->due)
		return 0;
	tried->key = end + sample->tid;
	bridged = psample_bridge_hole(unpacker, sample->tid, sp, end);
	tried->due = UINT64_MAX;
	if (!PSAMPLE_WITH_RARE ||
	    (!bridged && snapshot->stack_size < PSAMPLE_DEFAULT_STACK_COPY))
		return 0;
	tried->due = psample_now(PSAMPLE_MONOTONIC) + tried->delay;
	tried->delay *= 2;
	return 1;
}

static int psample_unpacker_take(struct psample_stage *stage,
				 struct psample_record *record)
{
	struct psample_unpacker *unpacker = (struct psample_unpacker *)stage;
	struct psample_raw_stack *stack = &unpacker->stack;
	struct psample_cursor cur;

	if (!record->rest)
		return 1;
	cur = psample_cursor_over(record->rest, record->rest_size);
	stack->chain_length = psample_take_size(&cur);
	stack->chain = psample_take_words(&cur, stack->chain_length);
	stack->snapshot.word = 0;
	record->stack = cur.failed ? NULL : stack;
	if (PSAMPLE_WITH_UNWIND && unpacker->regs)
		psample_take_snapshot(&cur, unpacker, &stack->snapshot);
	stack->goes_on = PSAMPLE_WITH_UNWIND && stack->snapshot.word &&
			 psample_try_end(unpacker, record);
	return 1;
}

/* Linux has this from 3.7 to 5.12, by architecture. Returns whether it does. */
static int psample_ask_for_snapshots(struct psample_perf *perf, unsigned size)
{
	const struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	size_t most = psample_share_of(&setup->memory, PSAMPLE_FOR_STACK_COPY) &
		      ~(size_t)7;
	struct utsname system;

	if (!size && setup->stacks == PSAMPLE_STACKS_FP)
		size = PSAMPLE_FP_STACK_COPY;
	else if (!size)
		size = (unsigned)PSAMPLE_MIN(
			most, (size_t)PSAMPLE_DEFAULT_STACK_COPY);
	uname(&system);
	attr.sample_type |= PSAMPLE_PERF_SAMPLE_REGS_USER |
			    PSAMPLE_PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = psample_sample_regs_user(system.machine);
	attr.sample_stack_user = (size + 7) & ~7u;
	attr.exclude_callchain_user = setup->stacks == PSAMPLE_STACKS_UNWIND;
	return psample_perf_adopt(perf, &attr);
}

void psample_add_unpacker(struct psample_setup *setup, uint64_t regs)
{
	struct psample_unpacker *unpacker =
		(struct psample_unpacker *)psample_add_stage(
			setup, PSAMPLE_BEFORE_BOOKS, psample_unpacker_take,
			sizeof(*unpacker));

	if (!unpacker)
		return;
	for (unpacker->regs = regs; regs; regs &= regs - 1)
		unpacker->nr_regs++;
}

void psample_ask_for_stacks(struct psample_perf *perf, unsigned stack_bytes)
{
	struct psample_setup *setup = perf->setup;

	perf->attr.sample_type |= PSAMPLE_PERF_SAMPLE_CALLCHAIN;
	if (PSAMPLE_WITH_UNWIND &&
	    !psample_ask_for_snapshots(perf, stack_bytes) &&
	    setup->stacks == PSAMPLE_STACKS_UNWIND) {
		setup->stacks = PSAMPLE_STACKS_FP;
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_STACK_COPIES);
	}
	perf->rings.spare_size =
		perf->attr.sample_stack_user + PSAMPLE_LONGEST_CHAIN;
	psample_add_unpacker(setup, perf->attr.sample_regs_user);
}
