/* Why the walk of a user stack ended. The capture format fixes the numbers. */
#ifndef PSAMPLE_UNWIND_OUTCOME_H
#define PSAMPLE_UNWIND_OUTCOME_H

enum psample_outcome {
	PSAMPLE_STACK_WHOLE,
	PSAMPLE_STACK_COPY_TOO_SMALL,
	PSAMPLE_STACK_NO_RULE,
	PSAMPLE_STACK_BAD_RETURN,
	PSAMPLE_STACK_UNREADABLE_CODE,
	PSAMPLE_STACK_TOO_DEEP,
	PSAMPLE_STACK_NO_REGISTERS,
	PSAMPLE_STACK_BROKEN_CHAIN,
	PSAMPLE_NR_OUTCOMES
};

/* The cause and the remedy, to follow "12% of stacks stop short: ". */
const char *psample_outcome_text(enum psample_outcome outcome);

#endif
