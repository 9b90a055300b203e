#include "abi.h"
#include "walk.h"

const struct psample_abi *psample_abi_of(unsigned machine)
{
	/* Where one frame register is enough, it stands for both. */
	static const struct psample_abi
		x86 = { PSAMPLE_X86, 4, 8, { 8, 5, 3 }, 0 },
		x86_64 = { PSAMPLE_X86_64, 7, 16, { 16, 6, 3 }, 0 },
		arm = { PSAMPLE_ARM, 13, 15, { 14, 11, 7 }, 1 },
		aarch64 = { PSAMPLE_AARCH64, 31, 32, { 30, 29, 29 }, 0 },
		mips32 = { PSAMPLE_MIPS, 29, 0, { 31, 30, 17 }, 1 },
		riscv = { PSAMPLE_RISCV, 2, 0, { 1, 8, 8 }, 0 };

	if (PSAMPLE_IS(machine, PSAMPLE_X86))
		return &x86;
	if (PSAMPLE_IS(machine, PSAMPLE_X86_64))
		return &x86_64;
	if (PSAMPLE_IS(machine, PSAMPLE_ARM))
		return &arm;
	if (PSAMPLE_IS(machine, PSAMPLE_AARCH64))
		return &aarch64;
	if (PSAMPLE_IS(machine, PSAMPLE_MIPS))
		return &mips32;
	return PSAMPLE_IS(machine, PSAMPLE_RISCV) ? &riscv : NULL;
}

unsigned psample_perf_number(const struct psample_abi *abi, unsigned reg)
{
	static const uint8_t x86[] = { 0, 2, 3, 1, 7, 6, 4, 5, 8 };
	static const uint8_t x86_64[] = { 0,  3,  2,  1,  4,  5,  6,  7, 16,
					  17, 18, 19, 20, 21, 22, 23, 8 };

	if (PSAMPLE_IS(abi->machine, PSAMPLE_X86))
		return x86[reg];
	return PSAMPLE_IS(abi->machine, PSAMPLE_X86_64) ? x86_64[reg] : reg;
}

static uint64_t
psample_snapshot_pointer(const struct psample_snapshot *snapshot, int is_pc)
{
	const struct psample_abi *abi = psample_abi_of(snapshot->machine);
	uint64_t value;

	if (!abi)
		return 0;
	value = snapshot->regs[psample_perf_number(abi,
						   is_pc ? abi->pc : abi->sp)];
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

void psample_leaf_rule(const struct psample_abi *abi, struct psample_rule *rule)
{
	unsigned role;

	memset(rule, 0, sizeof(*rule));
	rule->base = abi->sp;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		rule->saved[role].where = PSAMPLE_IN_REGISTER;
		rule->saved[role].reg = abi->roles[role];
	}
	if (psample_is_x86(abi->machine)) {
		rule->offset = abi->machine == PSAMPLE_X86 ? 4 : 8;
		rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
		rule->saved[PSAMPLE_RETURN].offset = -rule->offset;
	}
}

int psample_record_rule(const struct psample_abi *abi, unsigned word,
			struct psample_rule *rule)
{
	int32_t size = (int32_t)word;

	memset(rule, 0, sizeof(*rule));
	rule->base = abi->roles[PSAMPLE_FRAME];
	/* RISC-V points just past the record, and the others at it. */
	rule->offset = PSAMPLE_IS(abi->machine, PSAMPLE_RISCV) ? 0 : 2 * size;
	rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_RETURN].offset = -size;
	rule->saved[PSAMPLE_FRAME].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_FRAME].offset = -2 * size;
	return !PSAMPLE_IS(abi->machine, PSAMPLE_MIPS);
}
