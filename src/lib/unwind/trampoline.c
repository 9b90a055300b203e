/*
 * The code that signal handlers and threads return to. Tables seldom describe
 * it, so it is known by its instructions: load a system call's number, and
 * call.
 */
#include "sites.h"

enum {
	PSAMPLE_TRAMPOLINE_REACH = 16 /* bytes to either side of an address */
};

int psample_trampoline_rule(struct psample_elf *elf, psample_word address,
			    int returned, struct psample_site *site)
{
	struct psample_rule *rule = &site->rule;
	const struct psample_arch *arch = psample_arch_in(elf);
	const struct psample_trampoline *known = arch->signals.trampolines;
	uint32_t from = ((uint32_t)address & ~3u) - PSAMPLE_TRAMPOLINE_REACH;
	char code[2 * PSAMPLE_TRAMPOLINE_REACH + 4];
	const char *here = code + ((uint32_t)address - from);
	struct psample_segment segment;
	uint32_t i, word = 0;

	if (!psample_segment_open(&segment, elf, address))
		return 0;
	for (i = 0; i < sizeof(code); i++, word >>= 8) {
		if (i % 4 == 0)
			word = psample_segment_word(&segment, from + i);
		code[i] = (char)word;
	}
	for (; known->size; known++) {
		int exits = known->context == PSAMPLE_THREAD_EXIT;
		/* During the system call, the pc is already past it. */
		const char *at = here - (returned ? 0 : known->size);
		/* A thread's result may be moved into place first. */
		const char *last = exits ? here + 8 : here;

		while (at <= last &&
		       (*at != *known->code ||
			memcmp(at, known->code, known->size) != 0))
			at++;
		if (at > last || (exits && !returned))
			continue;
		if (known->context == PSAMPLE_PARTIAL_SYSCALL) {
			site->in_syscall = !returned && at != here;
			break;
		}
		rule->flags = exits ? PSAMPLE_RULE_OUTERMOST :
				      PSAMPLE_RULE_SIGNAL;
		rule->offset = known->context;
		if (known->context == PSAMPLE_PC_THUNK)
			psample_leaf_rule(arch, rule);
		return 1;
	}
	return 0;
}
