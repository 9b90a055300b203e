/* The words for a stack that stopped short, the same on board and desk. */
#include "base.h"

PSAMPLE_INTERNAL const char *psample_outcome_text(enum psample_outcome outcome)
{
	switch (outcome) {
	case PSAMPLE_COPY_TOO_SMALL:
		return "the stack is larger than its copy; try --call-graph dwarf,65528";
	case PSAMPLE_NO_RULE:
		return "no way was found through some code; build it with -funwind-tables";
	case PSAMPLE_BAD_RETURN:
		return "a return address did not follow a call; build with -funwind-tables";
	case PSAMPLE_UNREADABLE_CODE:
		return "the code has no file that can be read; run as root, or give JIT code frame pointers";
	case PSAMPLE_TOO_DEEP:
		return "the stack has more frames than the limit; its innermost ones are kept";
	case PSAMPLE_NO_REGISTERS:
		return "the kernel gave no usable registers; use a psample built for that program's architecture";
	case PSAMPLE_BROKEN_CHAIN:
		return "the frame-pointer chain broke; use plain -g, or build with -fno-omit-frame-pointer";
	default:
		return "";
	}
}
