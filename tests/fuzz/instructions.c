/*
 * Machine code of every set: its rules, calls and function starts.
 *
 * Seeds: make test T=unit/unwind_decode
 * Options: -max_len=512
 */
#include "../unit/bare_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_rule(const struct psample_rule *rule)
{
	if (rule->base > 31 || rule->offset % 4 ||
	    rule->flags & ~PSAMPLE_RULE_INDIRECT)
		abort();
	for (int role = 0; role < PSAMPLE_NR_ROLES; role++)
		if (rule->saved[role].where == PSAMPLE_IN_REGISTER &&
		    rule->saved[role].reg > 31)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct psample_decoder decoder;
	struct psample_rule rule;
	struct psample_elf elf;

	if (!size)
		return 0;
	elf = bare_code(data, size);
	for (size_t i = 0; i < 4; i++) {
		uint64_t address =
			CODE + (size * i / 4 & ~1u) + (data[0] >> 4 & 1);

		for (int returned = 0; returned < 2; returned++)
			if (psample_decode_rule(&decoder, &elf, address,
						returned, &rule))
				check_rule(&rule);
		psample_flow_before(&elf, address, &(uint32_t){ 0 });
	}
	if (psample_decode_start(&decoder, &elf, CODE + size / 2) >
	    CODE + size / 2)
		abort();
	return 0;
}
