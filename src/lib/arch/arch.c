#include "arch.h"

const struct psample_arch *psample_arch_of(unsigned machine)
{
	if (PSAMPLE_CARRIES(PSAMPLE_AARCH64) && machine == PSAMPLE_AARCH64)
		return psample_arch_aarch64();
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) && machine == PSAMPLE_ARM)
		return psample_arch_arm();
	if (PSAMPLE_CARRIES(PSAMPLE_MIPS) && machine == PSAMPLE_MIPS)
		return psample_arch_mips();
	if (PSAMPLE_CARRIES(PSAMPLE_RISCV) && machine == PSAMPLE_RISCV)
		return psample_arch_riscv();
	if (PSAMPLE_CARRIES(PSAMPLE_X86) && machine == PSAMPLE_X86)
		return psample_arch_i386();
	if (PSAMPLE_CARRIES(PSAMPLE_X86_64) && machine == PSAMPLE_X86_64)
		return psample_arch_x86_64();
	return NULL;
}

void psample_leaf_rule(const struct psample_arch *arch,
		       struct psample_rule *rule)
{
	unsigned role;

	memset(rule, 0, sizeof(*rule));
	rule->base = arch->sp;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		rule->saved[role].where = PSAMPLE_IN_REGISTER;
		rule->saved[role].reg = arch->roles[role];
	}
	if (psample_has(arch, PSAMPLE_CALL_PUSHES)) {
		rule->offset = arch->word;
		rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
		rule->saved[PSAMPLE_RETURN].offset = -rule->offset;
	}
}
