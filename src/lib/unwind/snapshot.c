/* From what the kernel tells of a thread to a snapshot. */
#include "walk.h"

enum {
	PSAMPLE_SAMPLE_REGS_ABI_32 = 1
};

uint64_t psample_sample_regs_user(const char *machine)
{
	const struct psample_arch *arch = psample_arch_of(PSAMPLE_NATIVE);

	/* A 64-bit ARM kernel numbers a 32-bit task's registers as its own. */
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) &&
	    (!strncmp(machine, "aarch64", 7) || !strncmp(machine, "armv8", 5)))
		return (UINT64_C(1) << PSAMPLE_MAX_REGS) - 1;
	return arch ? arch->sampled : 0;
}

void psample_snapshot_from_perf(struct psample_snapshot *snapshot, uint64_t abi,
				uint64_t mask, const uint64_t *regs)
{
	const struct psample_arch *arch = NULL;
	unsigned reg;

	snapshot->word = abi == PSAMPLE_SAMPLE_REGS_ABI_32 ? 4 : 8;
	if (snapshot->word == sizeof(long))
		arch = psample_arch_of(PSAMPLE_NATIVE);
	else if (PSAMPLE_COMPAT != PSAMPLE_NATIVE)
		arch = psample_arch_of(PSAMPLE_COMPAT);
	snapshot->machine = arch ? arch->machine : 0;
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	snapshot->known = mask;
	for (reg = 0; mask; reg++, mask >>= 1)
		if (mask & 1)
			snapshot->regs[reg] = *regs++;
	/* Before Linux 5.8, that kernel gives the pc only in its own place. */
	if (arch && reg == PSAMPLE_MAX_REGS)
		snapshot->regs[arch->pc] = snapshot->regs[reg - 1];
}

int psample_snapshot_set_sp_pc(struct psample_snapshot *snapshot, uint64_t sp,
			       uint64_t pc)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	unsigned sp_number, pc_number;

	if (!arch)
		return 0;
	sp_number = psample_perf_number(arch, arch->sp);
	pc_number = psample_perf_number(arch, arch->pc);
	snapshot->regs[sp_number] = sp;
	snapshot->regs[pc_number] = pc;
	snapshot->known = UINT64_C(1) << sp_number | UINT64_C(1) << pc_number;
	return 1;
}

static uint64_t
psample_snapshot_pointer(const struct psample_snapshot *snapshot, int is_pc)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	uint64_t value;

	if (!arch)
		return 0;
	value = snapshot->regs[psample_perf_number(arch, is_pc ? arch->pc :
								 arch->sp)];
	return snapshot->word == 8 ? value : (uint32_t)value;
}

uint64_t psample_snapshot_pc(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 1);
}

uint64_t psample_snapshot_sp(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 0);
}

int psample_stack_is_gone(const struct psample_snapshot *snapshot)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	int32_t call = arch ? (int32_t)snapshot->regs[arch->call.reg] : 0;

	return call && !snapshot->stack_size &&
	       (call == arch->call.execve || call == arch->call.exit_group);
}

const char *psample_fixed_page(uint64_t pc, uint64_t *offset)
{
	if (!PSAMPLE_CARRIES(PSAMPLE_ARM) || pc >> 12 != 0xffff0)
		return NULL;
	*offset = pc & 0xfff;
	return "[vectors]";
}
