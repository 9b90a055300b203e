/* The public calls. No other file knows struct psample. */
#include "handle.h"
#include "pipeline/wait.h"
#ifndef PSAMPLE_CORE
#include "capture/capture.h"
#include "spans/spans.h"
#endif

enum {
	PSAMPLE_DEFAULT_MEMORY = 16 << 20,
	PSAMPLE_MEMORY_PER_CPU = 4 << 20,
	PSAMPLE_LEAST_ROOM = 32 << 10
};

struct psample {
	struct psample_mutex mutex;
	struct psample_waiter waiter;
	uint32_t pid;
	unsigned nr_stops;
	struct psample_parts parts;
};

/* Before Linux 5.13, our own children inherit our events too. */
static int psample_keep_own(struct psample_stage *stage,
			    struct psample_record *record)
{
	return record->type > PSAMPLE_RECORD_SWITCH ||
	       record->pid == *(const uint32_t *)stage->setup->targets.items;
}

static int psample_add_stages(struct psample_parts *parts,
			      const struct psample_config *config)
{
	struct psample_setup *setup = &parts->pipeline.setup;

	parts->tally = (struct psample_tally *)psample_add_stage(
		setup, PSAMPLE_AT_TALLY, psample_tally_take,
		sizeof(*parts->tally));
	if (PSAMPLE_WITH_PROFILE) {
		parts->tracker = psample_add_tracker(setup);
		parts->profile = psample_add_profile(setup);
	}
	if (setup->log.error)
		return setup->log.error;
	parts->tally->on_sample = config->on_sample;
	parts->tally->context = config->context;
	parts->tally->ring_size = parts->pipeline.source->ring_size;
#ifndef PSAMPLE_CORE
	psample_add_optional(parts);
#endif
	if (PSAMPLE_EMBEDDED && setup->scope == PSAMPLE_SELF)
		psample_add_stage(setup, PSAMPLE_AT_BOOKS, psample_keep_own,
				  sizeof(struct psample_stage));
	return setup->log.error;
}

static int psample_assemble(struct psample_parts *parts,
			    const struct psample_config *config,
			    const struct psample_hooks *hooks)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct psample_perf *perf = &parts->perf;

	if (psample_set_up(setup, config))
		return setup->log.error;
#ifndef PSAMPLE_CORE
	psample_prepare_optional(parts, config);
#else
	if (config->stacks || config->off_cpu || config->write ||
	    config->last_ms || config->console || config->trigger_ms)
		psample_say(&setup->log, -EOPNOTSUPP, PSAMPLE_DIAG_LEFT_OUT,
			    "PSAMPLE_CORE", 0, 0);
#endif
	if (setup->log.error || (hooks->before && hooks->before(parts, config)))
		return setup->log.error;
	if (!parts->pipeline.source) {
		parts->pipeline.source = &perf->source;
		if (psample_perf_open(perf, setup))
			return setup->log.error;
#ifndef PSAMPLE_CORE
		psample_ask_optional(perf, config);
#endif
	}
	if (!config->memory && setup->nr_cpus < 512)
		setup->memory.limit = PSAMPLE_MAX(
			setup->memory.limit,
			(size_t)setup->nr_cpus * PSAMPLE_MEMORY_PER_CPU);
	if (!setup->count_only &&
	    ((perf->setup && psample_perf_map(perf, config->ring_pages)) ||
	     psample_add_stages(parts, config)))
		return setup->log.error;
	if ((hooks->after && hooks->after(parts, config)) ||
	    (perf->setup && psample_perf_attach(perf)))
		return setup->log.error;
	if (parts->profile && psample_room(&setup->memory) < PSAMPLE_LEAST_ROOM)
		return psample_no_memory(&setup->log);
	return setup->log.error;
}

/* The handle lives in the memory that it accounts for. */
static struct psample *psample_allocate(const struct psample_config *config,
					const struct psample_hooks *hooks)
{
	struct psample_memory memory = { config->memory,
					 0,
					 config->allocate,
					 config->release,
					 config->context,
					 NULL,
					 NULL,
					 NULL };
	struct psample_log log = {
		hooks->words, config->log,    NULL, config->context,
		NULL,	      config->strict, 0,    { 0 }
	};
	struct psample *ps;

	if (PSAMPLE_EMBEDDED && config->block && config->memory)
		psample_memory_use_block(&memory, config->block,
					 config->memory);
	if (!memory.limit)
		memory.limit = PSAMPLE_DEFAULT_MEMORY;
	ps = (struct psample *)psample_alloc(&memory, sizeof(*ps));
	if (!ps) {
		psample_no_memory(&log);
		return NULL;
	}
	ps->parts.pipeline.setup.memory = memory;
	ps->parts.pipeline.setup.log = log;
	ps->pid = (uint32_t)getpid();
	ps->waiter.epoll_fd = ps->waiter.timer_fd = -1;
	return ps;
}

int psample_create(struct psample **handle, const struct psample_config *config,
		   const struct psample_hooks *hooks)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample *ps;
	int error = -ENOMEM;

	psample_lock(&uncancelled);
	ps = psample_allocate(config, hooks);
	if (ps && !(error = psample_assemble(&ps->parts, config, hooks))) {
		error = psample_waiter_open(&ps->waiter,
					    ps->parts.pipeline.source);
#ifndef PSAMPLE_IN_HEADER
		if (error == -ENOSYS && hooks->polls_often)
			error = 0;
#endif
		if (error)
			psample_call_failed(&ps->parts.pipeline.setup.log,
					    error, "epoll or timerfd");
	}
	if (error)
		psample_close(ps);
	*handle = error ? NULL : ps;
	return psample_unlock(&uncancelled, error);
}

int psample_open(struct psample **ps, const struct psample_config *config)
{
	struct psample_config defaults;
	struct psample_hooks hooks;

	memset(&hooks, 0, sizeof(hooks));
	hooks.words = psample_words;
#ifndef PSAMPLE_CORE
	hooks.after = psample_allow_spans;
#endif
	memset(&defaults, 0, sizeof(defaults));
	return psample_create(ps, config ? config : &defaults, &hooks);
}

static struct psample_pipeline *psample_enter(const struct psample *ps)
{
	struct psample *own = (struct psample *)(uintptr_t)ps;

	psample_lock(&own->mutex);
	return &own->parts.pipeline;
}

/* Returns the error that has ended the run, or else @result. */
static int psample_leave(struct psample *ps, int result)
{
	int error = ps->parts.pipeline.setup.log.error;

	return psample_unlock(&ps->mutex, error ? error : result);
}

int psample_start(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);

	if (pipeline->phase == PSAMPLE_FINISHED)
		return psample_unlock(&ps->mutex, -EINVAL);
	if (pipeline->phase != PSAMPLE_RUNNING)
		psample_pipeline_start(pipeline);
	psample_wake_in(&ps->waiter, pipeline->tick);
#ifndef PSAMPLE_IN_HEADER
	if (pipeline->source->due)
		psample_wake_in(&ps->waiter, 1);
#endif
	return psample_leave(ps, 0);
}

/* Whoever waits is woken, to see that it has stopped. */
int psample_stop(struct psample *ps)
{
	psample_pipeline_stop(psample_enter(ps));
	ps->nr_stops++;
	psample_wake_in(&ps->waiter, 1);
	return psample_leave(ps, 0);
}

int psample_finish(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);

	psample_pipeline_finish(pipeline);
	ps->nr_stops++;
	psample_wake_in(&ps->waiter, 1);
	if (psample_pipeline_serve(pipeline))
		return psample_unlock(&ps->mutex, -EAGAIN);
	return psample_leave(ps, 0);
}

int psample_fd(const struct psample *ps)
{
	return ps->waiter.timer_fd < 0 ? -ENOSYS : ps->waiter.epoll_fd;
}

/* A handle that is stopped has no timer to end the wait. */
int psample_poll(struct psample *ps, int timeout_ms)
{
	psample_await(&ps->waiter, timeout_ms < 0 ? 1000 : timeout_ms);
	psample_wake_in(&ps->waiter, psample_pipeline_serve(psample_enter(ps)));
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_INTERVALS &&
	    psample_trigger_fires(&ps->parts.trigger, ps->parts.pipeline.now))
		return psample_leave(ps, 1);
#endif
	return psample_leave(ps, 0);
}

int psample_run(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);
	unsigned nr_stops = ps->nr_stops;

	if (pipeline->phase == PSAMPLE_NEW && !nr_stops) {
		psample_pipeline_start(pipeline);
		psample_wake_in(&ps->waiter, pipeline->tick);
	}
	while (pipeline->phase == PSAMPLE_RUNNING && ps->nr_stops == nr_stops &&
	       !pipeline->setup.log.error) {
		psample_leave(ps, 0);
		if (psample_poll(ps, -1) > 0)
			return 1;
		psample_enter(ps);
	}
	return psample_leave(ps, 0);
}

static int psample_pass_mark(struct psample *ps, const char *name)
{
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_SPANS && ps && ps->parts.spans)
		return psample_mark_span(ps->parts.spans, name);
#endif
	return (void)ps, (void)name, -EOPNOTSUPP;
}

int(psample_begin)(struct psample *ps, const char *name)
{
	return psample_pass_mark(ps, name ? name : "");
}

int(psample_end)(struct psample *ps)
{
	return psample_pass_mark(ps, NULL);
}

void psample_get_counts(const struct psample *ps, struct psample_counts *counts)
{
	psample_enter(ps);
	memset(counts, 0, sizeof(*counts));
	if (ps->parts.tally)
		*counts = ps->parts.tally->counts;
	psample_leave((struct psample *)(uintptr_t)ps, 0);
}

int psample_read_counter(struct psample *ps, struct psample_counter *counter)
{
	struct psample_source *source = psample_enter(ps)->source;

	*counter = source->read(source, 0, -1);
	return psample_unlock(&ps->mutex, 0);
}

/* Locks the handle, and names its profile. Returns 0, or fails unlocked. */
static int psample_enter_profile(struct psample *ps)
{
	struct psample_pipeline *pipeline;

	if (!PSAMPLE_WITH_PROFILE || !ps->parts.profile)
		return -EOPNOTSUPP;
	pipeline = psample_enter(ps);
	if (pipeline->phase == PSAMPLE_RUNNING)
		psample_drain(pipeline, UINT64_MAX);
	psample_broadcast(pipeline, PSAMPLE_RECORD_FLUSH);
	psample_profile_name(ps->parts.profile);
	return 0;
}

int psample_walk(struct psample *ps, psample_sample_fn *visit, void *context)
{
	if (psample_enter_profile(ps))
		return -EOPNOTSUPP;
	return psample_unlock(&ps->mutex,
			      psample_profile_walk(ps->parts.profile, visit,
						   context));
}

/* Another thread may hold the FILE's lock while it waits for ours. */
int psample_print(struct psample *ps, FILE *out, unsigned rows)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample_array text = { NULL, 0, 0 };
	int error;

	psample_lock(&uncancelled);
	if (psample_enter_profile(ps))
		return psample_unlock(&uncancelled, -EOPNOTSUPP);
	error = psample_unlock(&ps->mutex,
			       psample_profile_print(ps->parts.profile, rows,
						     &text));
	if (!error &&
	    (fwrite(text.items, text.count, 1, out) != 1 || ferror(out)))
		error = -EIO;
	psample_array_free(&psample_enter(ps)->setup.memory, &text);
	return psample_unlock(&uncancelled, psample_unlock(&ps->mutex, error));
}

int psample_reset(struct psample *ps)
{
	struct psample_pipeline *pipeline;

	if (!PSAMPLE_WITH_PROFILE || !ps->parts.profile)
		return -EOPNOTSUPP;
	pipeline = psample_enter(ps);
	if (pipeline->phase == PSAMPLE_FINISHED)
		return psample_unlock(&ps->mutex, -EINVAL);
	if (pipeline->phase != PSAMPLE_NEW)
		psample_broadcast(pipeline, PSAMPLE_RECORD_RESET);
	return psample_unlock(&ps->mutex, 0);
}

int psample_save(struct psample *ps, psample_write_fn *write, void *context)
{
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_CAPTURE)
		return psample_unlock(&ps->mutex,
				      psample_capture_save(ps->parts.capture,
							   psample_enter(ps),
							   write, context));
#endif
	(void)ps, (void)write, (void)context;
	return -EOPNOTSUPP;
}

static void psample_take_apart(struct psample *ps)
{
	struct psample_setup *setup = &ps->parts.pipeline.setup;
	struct psample_memory memory;

	psample_broadcast(&ps->parts.pipeline, PSAMPLE_RECORD_CLOSE);
	while (setup->stages) {
		struct psample_stage *stage = setup->stages;

		setup->stages = stage->next;
		psample_free(&setup->memory, stage);
	}
	memory = setup->memory;
	psample_free(&memory, setup->targets.items);
	psample_free(&memory, setup->cpus);
	psample_free(&memory, ps);
}

/*
 * A child has no rings, and another thread may have been changing the handle
 * when it was forked. So it frees nothing, and only closes what it inherited.
 */
void psample_close(struct psample *ps)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample_source *source;
	int in_child;

	if (!ps || !PSAMPLE_WITH_CLOSE)
		return;
	psample_lock(&uncancelled);
	source = ps->parts.pipeline.source;
	in_child = PSAMPLE_EMBEDDED && ps->pid != (uint32_t)getpid();
	if (!in_child && ps->parts.pipeline.phase != PSAMPLE_NEW)
		psample_finish(ps);
	psample_waiter_close(&ps->waiter);
	if (source)
		source->close(source, in_child);
	if (!in_child)
		psample_take_apart(ps);
	else if (PSAMPLE_WITH_PROFILE && ps->parts.tracker)
		psample_cache_close_files(&ps->parts.tracker->modules.cache);
	psample_unlock(&uncancelled, 0);
}
