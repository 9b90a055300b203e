/* The words for a stack that stopped short, the same on board and host. */
#include "../unwind/outcome.h"

const char *psample_outcome_text(enum psample_outcome outcome)
{
	switch (outcome) {
	case PSAMPLE_STACK_COPY_TOO_SMALL:
		return "the stack is larger than its copy; try --call-graph dwarf,65528";
	case PSAMPLE_STACK_NO_RULE:
		return "no way was found through some code; build it with -funwind-tables";
	case PSAMPLE_STACK_BAD_RETURN:
		return "a return address did not follow a call; build with -funwind-tables";
	case PSAMPLE_STACK_UNREADABLE_CODE:
		return "the code has no file that can be read; run as root, or give JIT code frame pointers";
	case PSAMPLE_STACK_TOO_DEEP:
		return "the stack has more frames than the limit; its innermost ones are kept";
	case PSAMPLE_STACK_NO_REGISTERS:
		return "the kernel gave no usable registers; use a psample built for that program's architecture";
	case PSAMPLE_STACK_BROKEN_CHAIN:
		return "the frame-pointer chain broke; use plain -g, or build with -fno-omit-frame-pointer";
	default:
		return "";
	}
}
