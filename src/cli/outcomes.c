#include "outcomes.h"

static const struct {
	const char *name, *text;
} outcomes[PSAMPLE_NR_OUTCOMES] = {
	[PSAMPLE_STACK_WHOLE] = { "whole", "" },
	[PSAMPLE_STACK_COPY_TOO_SMALL] = { "copy_too_small",
					   "the stack is larger than its copy" },
	[PSAMPLE_STACK_NO_RULE] = { "no_rule",
				    "some code could not be unwound" },
	[PSAMPLE_STACK_BAD_RETURN] = { "bad_return",
				       "unwinding led to an address that is no call site" },
	[PSAMPLE_STACK_UNREADABLE_CODE] = { "unreadable_code",
					    "some code has no file that could be read" },
	[PSAMPLE_STACK_TOO_DEEP] = { "too_deep",
				     "the stack has more frames than the limit; its innermost ones are kept" },
	[PSAMPLE_STACK_NO_REGISTERS] = { "no_registers",
					 "the kernel gave no usable registers" },
	[PSAMPLE_STACK_BROKEN_CHAIN] = { "broken_chain",
					 "some code keeps no frame pointer" },
};

const char *outcome_text(enum psample_outcome outcome)
{
	return outcomes[outcome].text;
}

const char *outcome_name(enum psample_outcome outcome)
{
	return outcomes[outcome].name;
}
