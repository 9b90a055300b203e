/* A short recording of ourselves, made by the same code as record's. */
#ifndef DOCTOR_TRIAL_H
#define DOCTOR_TRIAL_H

#include <stdbool.h>

#include "lib/base/log.h"
#include "lib/api.h"

enum {
	TRIAL_MS = 200 /* of CPU time, before an event counts as silent */
};

struct trial {
	int error;     /* of opening it; the rest is then zero, but for .said */
	bool sampled;  /* by the event that was asked for */
	bool can_wait; /* psample_fd() works */
	unsigned frequency, ring_kib;
	struct psample_diagnostic
		said[PSAMPLE_NR_CODES]; /* by code, else zeros */
};

/* Opens a handle, and if @run, works for a sample. Lasts until the next. */
const struct trial *try_config(struct psample_config *config, bool run);

#endif
