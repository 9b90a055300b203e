/* Spans that the program marks. They label its samples, and become records. */
#ifndef PSAMPLE_SPANS_SPANS_H
#define PSAMPLE_SPANS_SPANS_H

#include "../pipeline/drain.h"
#include "../pipeline/interval.h"
#include "../pipeline/tracker.h"

/* NULL if it fails. */
struct psample_spans *psample_add_spans(struct psample_pipeline *pipeline,
					struct psample_tracker *tracker,
					struct psample_trigger *trigger);

/* Begins a span, or with NULL ends one. Any thread may, without the lock. */
int psample_mark_span(struct psample_spans *spans, const char *name);

#endif
