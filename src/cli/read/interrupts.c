#include "interrupts.h"

#include "lib/base/base.h"

/* In these lists, a * at either end of a name stands for any text. */
static const char *const softirq_dispatchers[] = { "__do_softirq",
						   "handle_softirqs",
						   "__softirqentry_text_start",
						   "tasklet_action*", NULL };

static const char *const softirq_functions[] = {
	"net_rx_action",	 "net_tx_action",    "run_timer_softirq",
	"hrtimer_run_softirq",	 "blk_done_softirq", "rcu_core_si",
	"run_rebalance_domains", "do_softirq*",	     NULL
};

static const char *const irq_dispatchers[] = { "*handle_irq_event*",
					       "handle_percpu_devid_irq",
					       NULL };

/* The ways in, on each architecture. */
static const char *const irq_functions[] = { "irq_enter*",
					     "*irq_exit*",
					     "*handle_irq",
					     "*handle_domain_irq",
					     "generic_handle_*",
					     "do_IRQ",
					     "do_irq",
					     "*handle_IPI",
					     "ipi_handler",
					     "*common_interrupt",
					     "*timer_interrupt",
					     "*sysvec_*",
					     "__irq_svc",
					     "__irq_usr",
					     "el0_irq",
					     "el1_irq",
					     "*el0_interrupt",
					     "el1_interrupt",
					     "*_64_irq*",
					     "*irq_dispatch",
					     "handle_int",
					     "except_vec_vi*",
					     "*riscv_irq",
					     "*intc_irq",
					     NULL };

static const char *const task_functions[] = {
	"__schedule",	   "*exit_to_user_mode*",  "do_notify_resume",
	"do_work_pending", "preempt_schedule_irq", NULL
};

/* The scheduler, waking a task, asks about idle CPUs without being one. */
static const char *const scheduler_functions[] = {
	"*select_idle*", "*idle_cpu*",	"*idle_balance*",
	"*_if_idle*",	 "*idle_core*", NULL
};

/* The idle loop, and its ways to stop the CPU. */
static const char *const idle_functions[] = { "*idle*",
					      "*halt*",
					      "*mwait*",
					      "*wfi*",
					      "*r4k_wait*",
					      "au1k_wait",
					      "rm7k_wait*",
					      "*cstate_enter",
					      "cpu_startup_entry",
					      "*cpu_suspend*",
					      "*hypercall_sched_op",
					      NULL };

/* The first list that has a name decides. */
static const struct {
	const char *const *names;
	enum role role;
} roles[] = {
	{ softirq_dispatchers, ROLE_SOFTIRQ_DISPATCH },
	{ softirq_functions, ROLE_SOFTIRQ },
	{ irq_dispatchers, ROLE_IRQ_DISPATCH },
	{ irq_functions, ROLE_IRQ },
	{ task_functions, ROLE_TASK },
	{ scheduler_functions, ROLE_NONE },
	{ idle_functions, ROLE_IDLE },
};

/* A compiler's suffix, such as ".constprop.0", does not count. */
static bool matches(const char *name, const char *pattern)
{
	bool anywhere = *pattern == '*';

	pattern += anywhere;
	do {
		size_t same = 0;

		while (pattern[same] && pattern[same] == name[same])
			same++;
		if (pattern[same] == '*' ||
		    (!pattern[same] && (!name[same] || name[same] == '.')))
			return true;
	} while (anywhere && *name++);
	return false;
}

enum role role_of(const char *name)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(roles); i++)
		for (const char *const *each = roles[i].names; *each; each++)
			if (matches(name, *each))
				return roles[i].role;
	return ROLE_NONE;
}

/* Interrupts nest, so the innermost function that says anything decides. */
void judge_frame(struct stack_verdict *verdict, const char *name,
		 enum role role)
{
	bool dispatches = role == ROLE_IRQ_DISPATCH ||
			  role == ROLE_SOFTIRQ_DISPATCH;

	verdict->in_idle_loop |= role == ROLE_IDLE;
	if (verdict->decided)
		return;
	if (!dispatches || !verdict->handler)
		verdict->handler = name;
	verdict->decided = role >= ROLE_TASK;
	if (role >= ROLE_IRQ)
		verdict->context = role >= ROLE_SOFTIRQ ? IN_SOFTIRQ : IN_IRQ;
}

const char *context_name(enum context context)
{
	return context == IN_IRQ ? "irq" : "softirq";
}
