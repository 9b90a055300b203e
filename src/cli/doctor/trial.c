#include "trial.h"

#include "lib/handle.h"

enum {
	LEAST_ROUNDS = 1000
};

static struct trial trial;
static const struct psample_parts *parts;

static const char *note(const struct psample_diagnostic *diagnostic)
{
	trial.said[diagnostic->code] = *diagnostic;
	return "";
}

static void stay_silent(void *context, int error, const char *message)
{
	(void)context, (void)error, (void)message;
}

static int keep_parts(struct psample_parts *made,
		      const struct psample_config *config)
{
	(void)config;
	parts = made;
	return 0;
}

static bool gives_a_sample(struct psample *ps)
{
	uint64_t deadline = psample_now(PSAMPLE_THREAD_TIME) +
			    TRIAL_MS * PSAMPLE_MILLISECOND;
	struct psample_counts counts = { 0 };

	psample_start(ps);
	/* In a virtual machine the time can pass with no work done. */
	for (int round = 0;
	     !counts.samples && (round < LEAST_ROUNDS ||
				 psample_now(PSAMPLE_THREAD_TIME) < deadline);
	     round++) {
		for (volatile int i = 0; i < 20000; i++)
			;
		if (round % 32 == 31)
			psample_poll(ps, 0);
		psample_get_counts(ps, &counts);
	}
	return counts.samples && !trial.said[PSAMPLE_DIAG_PMU_SILENT].code;
}

const struct trial *try_config(struct psample_config *config, bool run)
{
	static const struct psample_hooks hooks = { .words = note,
						    .after = keep_parts,
						    .polls_often = 1 };
	struct psample *ps;

	memset(&trial, 0, sizeof(trial));
	config->log = stay_silent;
	trial.error = psample_create(&ps, config, &hooks);
	if (trial.error)
		return &trial;
	trial.can_wait = psample_fd(ps) >= 0;
	trial.frequency = parts->pipeline.setup.events[0].frequency;
	trial.ring_kib = parts->pipeline.source->ring_size >> 10;
	trial.sampled = run && !trial.said[PSAMPLE_DIAG_NO_PMU].code &&
			gives_a_sample(ps);
	psample_close(ps);
	return &trial;
}
