/*
 * Interrupts run on whichever task they land on, which on a router is mostly
 * the idle task. Only the kernel's function names tell that work from idling.
 */
#include "idle.h"

/* Of a stack's functions, the one that is latest in this list decides. */
enum verdict {
	UNJUDGED,
	NO_NAME,
	WORK,
	IDLING,
	INTERRUPT
};

/* Pieces of the names on the way in from an interrupt, on each architecture. */
static const char *const interrupt_words[] = {
	"softirq",    "irq_enter",  "irq_exit",	 "handle_irq", "domain_irq",
	"arch_irq",   "do_IRQ",	    "do_irq",	 "_IPI",       "interrupt",
	"sysvec_",    "__irq_svc",  "el1_irq",	 "64_irq",     "irq_dispatch",
	"handle_int", "except_vec", "riscv_irq", "intc_irq",   "net_rx_action",
	NULL
};

/* Of those in the idle loop, and of its ways to stop the CPU. */
static const char *const idle_words[] = { "idle",
					  "halt",
					  "mwait",
					  "wfi",
					  "r4k_wait",
					  "au1k_wait",
					  "rm7k_wait",
					  "cstate_enter",
					  "cpu_startup_entry",
					  "cpu_suspend",
					  "hypercall_sched_op",
					  NULL };

/* The scheduler, waking a task, asks about idle CPUs without being one. */
static const char *const scheduler_words[] = {
	"select_idle", "idle_cpu", "idle_balance", "_if_idle", "idle_core",
	"nohz_idle_b", NULL
};

static bool has_word(const char *name, const char *const *words)
{
	for (; *words; words++)
		if (strstr(name, *words))
			return true;
	return false;
}

static enum verdict judge_function(const struct function *function)
{
	const char *name = function->name;

	if (!function->kernel || name == function->path)
		return NO_NAME;
	/* A driver's code is work, even if it has lost its name. */
	if (function->unnamed)
		return strcmp(function->path, "[kernel]") ? WORK : NO_NAME;
	if (has_word(name, interrupt_words))
		return INTERRUPT;
	if (has_word(name, idle_words) && !has_word(name, scheduler_words))
		return IDLING;
	return WORK;
}

void find_interrupt_work(struct profile *profile, struct psample_array *counts)
{
	uint8_t *verdicts =
		profile_alloc(profile, profile->functions.array.count + 1, 1);

	FOR_EACH_IN(struct count, count, counts) {
		uint8_t verdict = UNJUDGED;

		if (count->state != PSAMPLE_STATE_IDLE)
			continue;
		for (uint32_t id = count->stack; id;
		     id = stack_at(profile, id)->caller) {
			uint32_t function = stack_at(profile, id)->function;

			if (!verdicts[function])
				verdicts[function] = (uint8_t)judge_function(
					function_at(profile, function));
			verdict = PSAMPLE_MAX(verdict, verdicts[function]);
		}
		if (verdict == WORK || verdict == INTERRUPT)
			count->state = PSAMPLE_STATE_KERNEL;
		if (verdict == NO_NAME)
			profile->doubtful_idle += count->count;
	}
	psample_free(&profile->memory, verdicts);
}
