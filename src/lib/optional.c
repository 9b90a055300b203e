/* Adds to the core's pipeline whichever optional parts a config asks for. */
#include "capture/capture.h"
#include "guards/guards.h"
#include "handle.h"
#include "spans/spans.h"
#include "waits/waits.h"

/* The switch that left out something which @config asks for, or NULL. */
static const char *psample_left_out(const struct psample_config *config)
{
	if (!PSAMPLE_WITH_PROFILE && config->stacks)
		return "PSAMPLE_NO_PROFILE";
	if (!PSAMPLE_WITH_UNWIND && config->stacks == PSAMPLE_STACKS_UNWIND)
		return "PSAMPLE_NO_UNWIND";
	if (!PSAMPLE_WITH_OFF_CPU && config->off_cpu)
		return "PSAMPLE_NO_OFF_CPU";
	if (!PSAMPLE_WITH_SPANS && config->trigger_ms)
		return "PSAMPLE_NO_SPANS";
	if (!PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		return "PSAMPLE_NO_CAPTURE";
	return !PSAMPLE_WITH_CONSOLE && config->console ? "PSAMPLE_NO_CONSOLE" :
							  NULL;
}

int psample_prepare_optional(struct psample_parts *parts,
			     const struct psample_config *config)
{
	struct psample_setup *setup = &parts->pipeline.setup;

	if (PSAMPLE_EMBEDDED && psample_left_out(config))
		return psample_say(&setup->log, -EOPNOTSUPP,
				   PSAMPLE_DIAG_LEFT_OUT,
				   psample_left_out(config), 0, 0);
	parts->trigger.limit = config->trigger_ms * PSAMPLE_MILLISECOND;
	parts->trigger.sequel =
		PSAMPLE_MIN(config->last_ms / 8, 500u) * PSAMPLE_MILLISECOND;
	if (setup->off_cpu && !setup->stacks)
		setup->stacks = PSAMPLE_WITH_UNWIND ? PSAMPLE_STACKS_UNWIND :
						      PSAMPLE_STACKS_FP;
	if (PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		parts->capture = psample_add_capture(setup, config);
	return setup->log.error;
}

void psample_ask_optional(struct psample_perf *perf,
			  const struct psample_config *config)
{
	if (PSAMPLE_WITH_PROFILE && perf->setup->stacks)
		psample_ask_for_stacks(perf, config->stack_bytes);
	if (PSAMPLE_WITH_OFF_CPU && perf->setup->off_cpu)
		psample_ask_for_switches(perf);
}

static void psample_add_off_cpu(struct psample_parts *parts)
{
	struct psample_capture *capture = parts->capture;
	struct psample_perf *perf = &parts->perf;
	int timeline = PSAMPLE_WITH_WAKERS && perf->setup && capture &&
		       capture->flags & PSAMPLE_FLAG_TIMELINE;
	int traced = PSAMPLE_WITH_WAKERS && perf->setup &&
		     psample_add_wakers(parts->tracker, perf,
					parts->tracepoints ?
						parts->tracepoints :
						psample_tracepoints(),
					timeline);

	psample_add_sleepers(parts->tracker, perf->attr.sample_stack_user);
	psample_add_waits(parts->tracker, timeline);
	if (timeline)
		capture->flags |= PSAMPLE_FLAG_INTERVALS |
				  (traced ? PSAMPLE_FLAG_WAKERS : 0);
}

int psample_allow_spans(struct psample_parts *parts,
			const struct psample_config *config)
{
	if (PSAMPLE_WITH_SPANS && !config->count_only)
		parts->spans = psample_add_spans(
			&parts->pipeline, parts->tracker, &parts->trigger);
	return parts->pipeline.setup.log.error;
}

void psample_add_optional(struct psample_parts *parts)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct psample_perf *perf = &parts->perf;
	struct psample_walker *walker;

	if (perf->setup && !setup->cpu_wide)
		psample_guard_duplicates(perf);
	if (!PSAMPLE_WITH_PROFILE)
		return;
	parts->books = psample_add_books(setup, parts->pipeline.source);
	if (perf->setup && setup->cpu_wide)
		psample_guard_hotplug(perf);
	if (perf->setup && parts->books && psample_needs_pmu(setup->events))
		psample_guard_pmu(perf, parts->books);
	parts->profile->context = walker = psample_add_walker(parts->tracker);
	if (PSAMPLE_WITH_UNWIND && walker && perf->setup && setup->stacks)
		psample_add_backlog(&parts->pipeline, walker,
				    perf->rings.spare_size);
	if (PSAMPLE_WITH_UNWIND)
		parts->profile->start_of = psample_start_of;
	if (PSAMPLE_WITH_OFF_CPU && setup->off_cpu)
		psample_add_off_cpu(parts);
	if (!PSAMPLE_WITH_CAPTURE || !parts->capture)
		return;
	parts->capture->profile = parts->profile;
	parts->profile->captured = 1;
	if (PSAMPLE_WITH_CONSOLE && parts->capture->paced && setup->stacks)
		psample_pace_console(parts->capture);
}
