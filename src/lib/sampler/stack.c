/* From a sample's addresses and registers to its frames. */
#include "../base/system.h"
#include "handle.h"

#define PSAMPLE_ARM_VECTORS UINT64_C(0xffff0000)

struct psample_whereabouts {
	struct psample *ps;
	const struct psample_space *space;
	uint32_t tid;
};

/* The frames in the kernel's chain that follow the mark @whose. */
static const uint64_t *psample_chain_of(const struct psample_record *record,
					uint64_t whose, unsigned *length)
{
	unsigned first = 0;

	while (first < record->chain_length && record->chain[first++] != whose)
		;
	for (*length = 0; first + *length < record->chain_length &&
			  record->chain[first + *length] < PSAMPLE_CHAIN_MARKS;)
		++*length;
	return *length ? record->chain + first : NULL;
}

static const struct psample_mapping *
psample_mapping_at(const struct psample_space *space, uint64_t pc)
{
	const struct psample_mapping *mapping = psample_space_above(space, pc);

	return mapping && mapping->start <= pc ? mapping : NULL;
}

static int psample_locate(void *context, uint64_t pc,
			  struct psample_place *place)
{
	const struct psample_whereabouts *where =
		(const struct psample_whereabouts *)context;
	const struct psample_mapping *mapping =
		psample_mapping_at(where->space, pc);
	struct psample_modules *modules = &where->ps->profile.modules;
	struct psample_module *module = mapping ? mapping->module : NULL;

	place->pc = place->address = pc;
	if (module && !module->tried)
		psample_module_read(modules, module, where->tid, mapping->start,
				    mapping->end);
	if (module && module->kind != PSAMPLE_KIND_ANONYMOUS)
		place->address += mapping->offset - mapping->start;
	/* No record tells of this page, which every ARM process has. */
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) &&
	    pc >> 12 == PSAMPLE_ARM_VECTORS >> 12 && !module) {
		module = psample_module_named(modules, PSAMPLE_KIND_UNREAD,
					      "[vectors]", 0);
		place->address = pc - PSAMPLE_ARM_VECTORS;
	}
	place->module = module;
	place->elf = module ? module->elf : NULL;
	place->path = module ? module->path : "";
	if (place->elf)
		place->address =
			psample_elf_address(place->elf, place->address);
	return module != NULL;
}

/*
 * Asks /proc if records may have been missed, or if a running @pc is nowhere.
 */
static struct psample_whereabouts
psample_whereabouts_of(struct psample *ps, const struct psample_thread *thread,
		       uint64_t pc)
{
	struct psample_whereabouts where = { ps, NULL, 0 };
	const struct psample_process *process;

	if (!thread)
		return where;
	process = psample_process_find(&ps->profile.tasks, thread->pid);
	if (process->trusted_in != ps->profile.round ||
	    (pc && process->read_in != ps->profile.nr_slices &&
	     !psample_mapping_at(process->space, pc)))
		psample_read_maps(ps, thread);
	where.space = process->space;
	where.tid = thread->tid;
	return where;
}

/* Callers' entries are return addresses, which may lie past their function. */
static void psample_trace_chain(struct psample *ps,
				struct psample_whereabouts *where,
				const uint64_t *chain, unsigned length)
{
	struct psample_trace *trace = &ps->profile.trace;
	unsigned i;

	for (i = 0; i < length && trace->depth < trace->capacity; i++) {
		struct psample_place *place = &trace->places[trace->depth++];

		if (where) {
			if (!psample_locate(where, chain[i] - (i > 0), place) &&
			    i) {
				trace->depth--;
				break;
			}
			continue;
		}
		psample_locate_kernel(ps, chain[i] - (i > 0), place);
		if (ps->profile.kernel_hidden)
			break;
	}
}

/*
 * The kernel's copy ends at a page that was never touched, as in a large
 * buffer. Reading a byte of each maps the page of zeros there, for the samples
 * to come.
 */
static void psample_bridge_hole(uint32_t tid,
				const struct psample_snapshot *snapshot)
{
#ifdef SYS_process_vm_readv
	char bytes[16];
	uintptr_t to[] = { (uintptr_t)bytes, sizeof(bytes) };
	uintptr_t from[sizeof(bytes)][2];
	/* A copy may stop a little short of the page that failed. */
	uintptr_t hole = (uintptr_t)psample_snapshot_sp(snapshot) +
			 snapshot->stack_size + 255;
	unsigned i;

	for (i = 0; i < sizeof(bytes); i++, hole += 4096) {
		from[i][0] = hole;
		from[i][1] = 1;
	}
	psample_syscall(SYS_process_vm_readv, (long)tid, to, 1L, from, (long)i,
			0L);
#else
	(void)tid;
	(void)snapshot;
#endif
}

static int psample_trace_user(struct psample_whereabouts *where,
			      const struct psample_snapshot *snapshot,
			      const uint64_t *chain, unsigned length)
{
	const struct psample_locator locator = { psample_locate, where };
	struct psample_profile *profile = &where->ps->profile;
	struct psample_trace *trace = &profile->trace;
	unsigned before = trace->depth;
	enum psample_outcome outcome;

	if (!PSAMPLE_WITH_UNWIND || !where->ps->source.stacks) {
		psample_trace_chain(where->ps, where, chain, length);
		return -1;
	}
	if (where->ps->source.stacks == PSAMPLE_STACKS_FP)
		outcome = psample_unwind_chain(profile->unwinder, snapshot,
					       chain, length, &locator, trace);
	else
		outcome = psample_unwind(profile->unwinder, snapshot, &locator,
					 trace);
	if (outcome == PSAMPLE_STACK_BAD_RETURN && !snapshot->cut)
		psample_bridge_hole(where->tid, snapshot);
	if (trace->depth == before)
		psample_trace_chain(where->ps, where, chain, length > 0);
	if (outcome != PSAMPLE_STACK_WHOLE)
		trace->places[trace->depth++].module = profile->incomplete;
	return (int)outcome;
}

/* Without registers to say so, the code that it runs tells what a task is. */
static void psample_guess_machine(struct psample_whereabouts *where,
				  uint64_t pc,
				  struct psample_snapshot *snapshot)
{
	struct psample_place place;

	snapshot->machine = PSAMPLE_NATIVE;
	snapshot->word = sizeof(long);
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	if (psample_locate(where, pc, &place) && place.elf) {
		snapshot->machine = place.elf->machine;
		snapshot->word = place.elf->word;
	}
}

static uint16_t psample_machine_of(int wide)
{
	switch (PSAMPLE_NATIVE) {
	case PSAMPLE_X86:
	case PSAMPLE_X86_64:
		return wide ? PSAMPLE_X86_64 : PSAMPLE_X86;
	case PSAMPLE_ARM:
	case PSAMPLE_AARCH64:
		return wide ? PSAMPLE_AARCH64 : PSAMPLE_ARM;
	default:
		return wide == (sizeof(long) == 8) ? PSAMPLE_NATIVE : 0;
	}
}

static void psample_snapshot_of(const struct psample_record *record,
				uint64_t known,
				struct psample_snapshot *snapshot)
{
	const uint64_t *value = record->regs;
	unsigned reg;

	snapshot->machine = psample_machine_of(record->abi != PSAMPLE_ABI_32);
	snapshot->word = record->abi == PSAMPLE_ABI_32 ? 4 : 8;
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	snapshot->known = known;
	for (reg = 0; known; reg++, known >>= 1)
		if (known & 1)
			snapshot->regs[reg] = *value++;
	/*
	 * Before Linux 5.8, an AArch64 kernel gives ARM's pc only as its own.
	 */
	if (snapshot->machine == PSAMPLE_ARM && reg == PSAMPLE_MAX_REGS)
		snapshot->regs[15] = snapshot->regs[32];
	snapshot->stack = record->stack;
	snapshot->stack_size = record->stack_size;
	snapshot->cut = record->stack_size == record->stack_room;
}

int psample_trace_record(struct psample *ps,
			 const struct psample_thread *thread,
			 const struct psample_record *record)
{
	unsigned mode = record->misc & PSAMPLE_MISC_MODE, length;
	int running = mode == PSAMPLE_MODE_USER;
	struct psample_whereabouts where;
	struct psample_snapshot snapshot;
	const uint64_t *chain;

	ps->profile.trace.depth = 0;
	if (mode == PSAMPLE_MODE_KERNEL) {
		chain = psample_chain_of(record, PSAMPLE_CHAIN_KERNEL, &length);
		psample_trace_chain(ps, NULL, chain ? chain : &record->ip,
				    chain ? length : 1);
	}
	chain = psample_chain_of(record, PSAMPLE_CHAIN_USER, &length);
	if (!chain && running) {
		chain = &record->ip;
		length = 1;
	}
	if (!chain && (!record->abi || !record->tid))
		return -1;
	where = psample_whereabouts_of(ps, thread, running ? record->ip : 0);
	if (PSAMPLE_WITH_UNWIND && record->abi) {
		psample_snapshot_of(record, ps->source.rings.layout.regs,
				    &snapshot);
		/* In exec and exit, they belong to a program that has gone. */
		if (!running && !snapshot.stack_size &&
		    !psample_mapping_at(where.space,
					psample_snapshot_pc(&snapshot)))
			return -1;
	} else if (PSAMPLE_WITH_UNWIND && ps->source.stacks && chain) {
		memset(&snapshot, 0, sizeof(snapshot));
		psample_guess_machine(&where, *chain, &snapshot);
	}
	return psample_trace_user(&where, &snapshot, chain, length);
}

void psample_identify(struct psample *ps, const struct psample_thread *thread,
		      uint64_t pc, struct psample_snapshot *snapshot)
{
	struct psample_whereabouts where =
		psample_whereabouts_of(ps, thread, pc);

	psample_guess_machine(&where, pc, snapshot);
}

int psample_trace_snapshot(struct psample *ps,
			   const struct psample_thread *thread, uint64_t pc,
			   const struct psample_snapshot *snapshot)
{
	struct psample_whereabouts where =
		psample_whereabouts_of(ps, thread, pc);

	ps->profile.trace.depth = 0;
	return psample_trace_user(&where, snapshot, &pc, 1);
}
