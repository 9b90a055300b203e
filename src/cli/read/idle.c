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
static const char interrupt_words[] =
	"softirq\0irq_enter\0irq_exit\0handle_irq\0domain_irq\0arch_irq\0"
	"do_IRQ\0do_irq\0_IPI\0interrupt\0sysvec_\0__irq_svc\0el1_irq\0"
	"64_irq\0irq_dispatch\0handle_int\0except_vec\0riscv_irq\0intc_irq\0"
	"net_rx_action\0";

/* Of those in the idle loop, and of its ways to stop the CPU. */
static const char idle_words[] =
	"idle\0halt\0mwait\0wfi\0r4k_wait\0au1k_wait\0rm7k_wait\0cstate_enter\0"
	"cpu_startup_entry\0cpu_suspend\0hypercall_sched_op\0";

/* The scheduler, waking a task, asks about idle CPUs without being one. */
static const char scheduler_words[] =
	"select_idle\0idle_cpu\0idle_balance\0_if_idle\0idle_core\0nohz_idle_b\0";

static bool has_word(const char *name, const char *words)
{
	for (; *words; words += strlen(words) + 1)
		if (strstr(name, words))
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

void find_interrupt_work(struct profile *profile)
{
	uint8_t *verdicts =
		profile_alloc(profile, profile->functions.array.count + 1, 1);

	FOR_EACH(struct count, count, &profile->counts) {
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
