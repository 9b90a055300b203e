#include "outcomes.h"

const char *outcome_text(enum psample_outcome outcome)
{
	static const char *const texts[PSAMPLE_NR_OUTCOMES] = {
		[PSAMPLE_STACK_WHOLE] = "",
		[PSAMPLE_STACK_COPY_TOO_SMALL] =
			"the stack is larger than its copy",
		[PSAMPLE_STACK_NO_RULE] = "some code could not be unwound",
		[PSAMPLE_STACK_BAD_RETURN] =
			"unwinding led to an address that is no call site",
		[PSAMPLE_STACK_UNREADABLE_CODE] =
			"some code has no file that could be read",
		[PSAMPLE_STACK_TOO_DEEP] =
			"the stack has more frames than the limit; its innermost ones are kept",
		[PSAMPLE_STACK_NO_REGISTERS] =
			"the kernel gave no usable registers",
		[PSAMPLE_STACK_BROKEN_CHAIN] =
			"some code keeps no frame pointer",
	};

	return texts[outcome];
}

const char *outcome_name(enum psample_outcome outcome)
{
	static const char *const names[PSAMPLE_NR_OUTCOMES] = {
		[PSAMPLE_STACK_WHOLE] = "whole",
		[PSAMPLE_STACK_COPY_TOO_SMALL] = "copy_too_small",
		[PSAMPLE_STACK_NO_RULE] = "no_rule",
		[PSAMPLE_STACK_BAD_RETURN] = "bad_return",
		[PSAMPLE_STACK_UNREADABLE_CODE] = "unreadable_code",
		[PSAMPLE_STACK_TOO_DEEP] = "too_deep",
		[PSAMPLE_STACK_NO_REGISTERS] = "no_registers",
		[PSAMPLE_STACK_BROKEN_CHAIN] = "broken_chain",
	};

	return names[outcome];
}
