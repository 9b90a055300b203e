/* What a handle is made of, and how the command makes one of its own kind. */
#ifndef PSAMPLE_HANDLE_H
#define PSAMPLE_HANDLE_H

#include "kernel/perf.h"
#include "pipeline/drain.h"
#include "pipeline/tracker.h"
#include "profile/profile.h"
#ifndef PSAMPLE_CORE
#include "pipeline/interval.h"
#endif

/* The pipeline's members. Those that a handle goes without are NULL. */
struct psample_parts {
	struct psample_tracker *tracker;
	struct psample_tally *tally;
	struct psample_profile *profile;
#ifndef PSAMPLE_CORE
	struct psample_books *books;
	struct psample_capture *capture;
	struct psample_spans *spans;
	struct psample_trigger trigger;
	const char *tracepoints; /* their folder, if it is not the usual one */
#endif
	struct psample_perf perf;
	struct psample_pipeline pipeline;
};

/* Each hook returns 0, or an error that it has told the log of. */
struct psample_hooks {
	const char *(*words)(const struct psample_diagnostic *diagnostic);
	/* Unless NULL, it is called first, and may set a source of its own. */
	int (*before)(struct psample_parts *parts,
		      const struct psample_config *config);
	/* Unless NULL, it may add stages and events before the attaching. */
	int (*after)(struct psample_parts *parts,
		     const struct psample_config *config);
#ifndef PSAMPLE_IN_HEADER
	int polls_often; /* so the caller can do without psample_fd() */
#endif
};

int psample_create(struct psample **handle, const struct psample_config *config,
		   const struct psample_hooks *hooks);

#ifndef PSAMPLE_CORE
/* Before the source is opened. Returns 0, or an error that it has told of. */
int psample_prepare_optional(struct psample_parts *parts,
			     const struct psample_config *config);

/* Before the rings are mapped: asks the kernel for stacks and switches. */
void psample_ask_optional(struct psample_perf *perf,
			  const struct psample_config *config);

/* After the core's stages have been added. */
void psample_add_optional(struct psample_parts *parts);

/* A hook for a handle that the program itself holds. */
int psample_allow_spans(struct psample_parts *parts,
			const struct psample_config *config);
#endif

#endif
