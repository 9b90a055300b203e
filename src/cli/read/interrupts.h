/*
 * Interrupts run on whichever task they land on. Only the names of the kernel's
 * functions tell that work from the task's own, and from idling.
 */
#ifndef READ_INTERRUPTS_H
#define READ_INTERRUPTS_H

#include <stdbool.h>

/* What a kernel function says of the stacks that it is in. */
enum role {
	ROLE_NONE = 1, /* so that 0 can mean that it was not looked up */
	ROLE_IDLE,
	ROLE_TASK, /* the task's own work, as an interrupt ends */
	ROLE_IRQ,
	ROLE_IRQ_DISPATCH, /* it calls the handler */
	ROLE_SOFTIRQ,
	ROLE_SOFTIRQ_DISPATCH
};

enum context {
	IN_TASK,
	IN_IRQ,
	IN_SOFTIRQ,
	NR_CONTEXTS
};

/* Of one stack. Start with all zero. */
struct stack_verdict {
	enum context context;
	const char *handler; /* of an irq or softirq */
	bool decided;
	bool in_idle_loop;
};

enum role role_of(const char *name);

/* Call it for each of a stack's kernel functions, from the innermost. */
void judge_frame(struct stack_verdict *verdict, const char *name,
		 enum role role);

/* "irq" or "softirq". */
const char *context_name(enum context context);

#endif
