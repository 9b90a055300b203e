/*
 * The code that signal handlers and threads return to. Tables seldom describe
 * it, so it is known by its instructions: load a system call's number, and
 * call.
 */
#include "sites.h"

enum {
	PSAMPLE_TRAMPOLINE_REACH = 16 /* bytes to either side of an address */
};

static int psample_trampoline_matches(const struct psample_trampoline *known,
				      const char *code, unsigned swap)
{
	unsigned i = 0;

	while (i < known->size && code[i] == known->code[i ^ swap])
		i++;
	return i == known->size;
}

int psample_trampoline_rule(struct psample_elf *elf, psample_word address,
			    int returned, struct psample_site *site)
{
	struct psample_rule *rule = &site->rule;
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	const struct psample_trampoline *known = arch->signals.trampolines;
	char code[2 * PSAMPLE_TRAMPOLINE_REACH] = { 0 };
	char *here = code + PSAMPLE_TRAMPOLINE_REACH;
	struct psample_cursor cur = psample_elf_at(elf, address);
	size_t before =
		(size_t)PSAMPLE_MIN(cur.at, (unsigned)PSAMPLE_TRAMPOLINE_REACH);
	size_t after = (size_t)PSAMPLE_MIN(cur.end - cur.at,
					   (unsigned)PSAMPLE_TRAMPOLINE_REACH);
	struct psample_segment segment;
	unsigned swap;

	if (!psample_segment_open(&segment, elf, address))
		return 0;
	swap = segment.big_endian ? 3 : 0;
	cur.at -= before;
	psample_get_bytes(&cur, here - before, before + after);
	for (; known->size; known++) {
		int exits = known->context == PSAMPLE_THREAD_EXIT;
		/* During the system call, the pc is already past it. */
		const char *at = here - (returned ? 0 : known->size);
		/* A thread's result may be moved into place first. */
		const char *last = exits ? here + 8 : here;
		char first = known->code[swap];

		while (at <= last &&
		       (*at != first ||
			!psample_trampoline_matches(known, at, swap)))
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
