/* Ends slices and epochs, which is what keeps a long run's memory flat. */
#include "../base/system.h"
#include "handle.h"

enum {
	PSAMPLE_SMALLEST_TREE = 8 << 10,
	PSAMPLE_EPOCH_SECONDS = 60,
	/* A flight recorder holds up to an epoch more than its window. */
	PSAMPLE_FLIGHT_EPOCH_SECONDS = 20,
	PSAMPLE_SLICES_PER_PROBE = 32
};

static void psample_sweep_modules(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	uint32_t id;

	psample_tasks_mark(&profile->tasks);
	psample_space_mark(profile->kernel_modules);
	for (id = 1; id <= profile->tree.modules.array.count; id++)
		psample_tree_module_at(&profile->tree, id)->module->marked = 1;
	profile->unknown->marked = profile->incomplete->marked = 1;
	if (profile->kernel)
		profile->kernel->marked = 1;
	psample_modules_sweep(&profile->modules);
	profile->modules_kept = profile->modules.count;
}

/* Names are kept for the next epoch, unless they may change or crowd it. */
static void psample_forget_names(struct psample *ps)
{
	int short_of_memory = psample_room(ps) < 3 * ps->profile.eighth;
	struct psample_module *module;

	for (module = ps->profile.modules.first; module; module = module->next)
		if (short_of_memory || module->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_module_forget(module, &ps->memory);
}

/* Threads that wait take their stacks along to the new tree. */
static void psample_move_threads(struct psample *ps,
				 const struct psample_tree *old)
{
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++) {
		struct psample_wait *wait = &thread->wait;

		thread->tree_id = 0;
		if (psample_off_cpu(ps) && (wait->since || wait->has_stack)) {
			psample_load_trace(ps, old, wait->stack);
			wait->stack = psample_keep_trace(ps);
		}
	}
}

/* The new tree is already taking samples while the old one is named. */
void psample_end_epoch(struct psample *ps, uint64_t time)
{
	struct psample_capture *capture = psample_capturing(ps);
	struct psample_profile *profile = &ps->profile;
	struct psample_tree old = profile->tree;

	psample_table_free(&old.counts);
	psample_tree_init(&profile->tree, &ps->memory);
	psample_move_threads(ps, &old);
	if (capture) {
		psample_write_slice(ps, &old, time, PSAMPLE_NAME_ALL);
		capture->epoch++;
		capture->epoch_start = time;
		capture->epoch_begun = 0;
	}
	psample_tree_free(&old);
	psample_forget_names(ps);
	psample_sweep_modules(ps);
	profile->kernel_listed = 0;
}

static void psample_tidy(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	int lost = ps->stats[PSAMPLE_STAT_LOST] != profile->lost_before;

	/* A thread alone does not hear of what the others map. */
	if (lost || psample_is_fed(ps) || ps->source.scope == PSAMPLE_THREADS)
		profile->round++;
	profile->lost_before = ps->stats[PSAMPLE_STAT_LOST];
	psample_tasks_sweep(
		&profile->tasks,
		!(++profile->nr_slices % PSAMPLE_SLICES_PER_PROBE) || lost);
	if (profile->modules.count > 2 * profile->modules_kept + 64)
		psample_sweep_modules(ps);
}

static void psample_end_slice(struct psample *ps, uint64_t time)
{
	const struct psample_capture *capture = psample_capturing(ps);
	uint64_t end = time - (time - ps->origin) % ps->slice_length;

	ps->slice_end = end + ps->slice_length;
	if (psample_off_cpu(ps))
		psample_charge_waits(ps, end);
	psample_tidy(ps);
	/* Rather than queue up behind a slow line, the slice grows longer. */
	if (!capture || capture->blocked)
		return;
	if (end >=
	    capture->epoch_start +
		    PSAMPLE_SECOND * (capture->window ?
					      PSAMPLE_FLIGHT_EPOCH_SECONDS :
					      PSAMPLE_EPOCH_SECONDS))
		psample_end_epoch(ps, end);
	else
		psample_write_slice(ps, &ps->profile.tree, end,
				    PSAMPLE_NAME_CHEAP);
}

int psample_keep_up(struct psample *ps, uint64_t time)
{
	const struct psample_capture *capture = psample_capturing(ps);
	struct psample_tree *tree = &ps->profile.tree;
	size_t eighth = ps->profile.eighth;

	if (time >= ps->slice_end && !ps->nested) {
		psample_end_slice(ps, time);
		return 1;
	}
	/* A table that grows needs about its own size again. */
	tree->full = tree->size > PSAMPLE_SMALLEST_TREE &&
		     tree->size > psample_room(ps);
	if (!capture || ps->nested || time <= capture->epoch_start)
		return 0;
	/* An epoch ends early enough to leave room for the next beside it. */
	if ((!tree->full &&
	     tree->size < (capture->window ? eighth : 2 * eighth)) ||
	    (capture->blocked && capture->writer.queued > 2 * eighth))
		return 0;
	psample_end_epoch(ps, time);
	psample_stream(ps);
	return 1;
}

int psample_reset(struct psample *ps)
{
	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	if (ps->phase == PSAMPLE_FINISHED)
		return psample_unlock(ps, -EINVAL);
	if (ps->phase != PSAMPLE_NEW)
		psample_end_epoch(ps, psample_present(ps));
	return psample_unlock(ps, 0);
}
