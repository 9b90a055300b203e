/* Making a handle, and taking it apart. */
#include "../base/format.h"
#include "../base/system.h"
#include "handle.h"

enum {
	PSAMPLE_DEFAULT_MEMORY = 16 << 20,
	PSAMPLE_MEMORY_PER_CPU = 4 << 20
};

/* The switch that left out something which @config asks for, or NULL. */
static const char *psample_left_out(const struct psample_config *config)
{
	if (!PSAMPLE_WITH_PROFILE && config->stacks)
		return "PROFILE";
	if (!PSAMPLE_WITH_UNWIND && config->stacks == PSAMPLE_STACKS_UNWIND)
		return "UNWIND";
	if (!PSAMPLE_WITH_OFF_CPU && config->off_cpu)
		return "OFF_CPU";
	if (!PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		return "CAPTURE";
	return !PSAMPLE_WITH_CONSOLE && config->console ? "CONSOLE" : NULL;
}

/* What is wrong with @config, or NULL. */
static const char *psample_mistake(const struct psample_config *config)
{
	if (config->frequency && config->period)
		return "a frequency or a period, not both";
	if (config->period >> 63)
		return "a period below 2^63";
	if ((unsigned)config->stacks > PSAMPLE_STACKS_FP)
		return ".stacks of 0, 1 or 2";
	if (config->stack_bytes > PSAMPLE_MAX_STACK_COPY)
		return "a stack copy of at most 65528 bytes";
	if (config->block && !config->memory)
		return "the size of .block in .memory";
	if (config->write && config->last_ms)
		return ".write or .last_ms, not both";
	if (config->count_only && (config->write || config->last_ms ||
				   config->stacks || config->off_cpu))
		return "no stacks or capture with .count_only";
	return NULL;
}

static int psample_profile_open(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	struct psample_memory *memory = &ps->memory;
	size_t depth = 1;

	psample_tasks_init(&profile->tasks, memory);
	psample_tree_init(&profile->tree, memory);
	profile->round = profile->nr_slices = 1;
	if (psample_modules_init(&profile->modules, memory))
		return psample_no_memory(&ps->log);
	if (ps->source.stacks)
		depth = PSAMPLE_MIN(memory->limit / 1024,
				    (size_t)PSAMPLE_MAX_DEPTH - 1);
	/* One more, for "[incomplete]". */
	profile->trace.capacity = (unsigned)depth++;
	profile->trace.places = (struct psample_place *)psample_alloc(
		memory, depth * sizeof(struct psample_place));
	profile->frames = (struct psample_frame *)psample_alloc(
		memory, depth * sizeof(struct psample_frame));
	profile->unknown = psample_module_named(
		&profile->modules, PSAMPLE_KIND_LABEL, "[unknown]", 0);
	profile->incomplete = psample_module_named(
		&profile->modules, PSAMPLE_KIND_LABEL, "[incomplete]", 0);
	if (PSAMPLE_WITH_UNWIND)
		profile->unwinder = psample_unwinder_new(memory);
	profile->eighth = psample_room(ps) / 8;
	if (!profile->trace.places || !profile->frames || !profile->unknown ||
	    !profile->incomplete || (PSAMPLE_WITH_UNWIND && !profile->unwinder))
		return psample_no_memory(&ps->log);
	return 0;
}

static void psample_profile_close(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;

	if (!profile->round)
		return;
	if (PSAMPLE_WITH_UNWIND && profile->unwinder)
		psample_unwinder_free(profile->unwinder, &ps->memory);
	psample_free(&ps->memory, profile->trace.places);
	psample_free(&ps->memory, profile->frames);
	psample_space_drop(&profile->kernel_modules, &ps->memory);
	psample_tree_free(&profile->tree);
	psample_tasks_free(&profile->tasks);
	psample_modules_free(&profile->modules);
}

static int psample_open_events(struct psample *ps,
			       const struct psample_config *config)
{
	struct psample_source *source = &ps->source;

	if (psample_source_choose(source, config) ||
	    psample_source_cpus(source, config->cpus))
		return ps->log.error;
	if (!config->memory && source->rings.count < 512)
		ps->memory.limit = PSAMPLE_MAX(ps->memory.limit,
					       (size_t)source->rings.count *
						       PSAMPLE_MEMORY_PER_CPU);
	if (!(source->features & PSAMPLE_HAS_CLOCK))
		ps->clock_offset = INT64_MAX;
	if (!source->count_only &&
	    psample_source_map(source, config->ring_pages))
		return ps->log.error;
	return psample_source_attach(source);
}

static int psample_set_up(struct psample *ps,
			  const struct psample_config *config)
{
	struct psample_source *source = &ps->source;

	if (psample_left_out(config))
		return psample_say(&ps->log, -EOPNOTSUPP,
				   "that needs a build without PSAMPLE_NO_%s",
				   psample_left_out(config));
	if (psample_mistake(config))
		return psample_say(&ps->log, -EINVAL, "give %s",
				   psample_mistake(config));
	source->memory = &ps->memory;
	source->log = &ps->log;
	source->count_only = config->count_only != 0;
	source->off_cpu = config->off_cpu != 0;
	source->stacks = (uint8_t)config->stacks;
	if (source->off_cpu && !source->stacks)
		source->stacks = PSAMPLE_WITH_UNWIND ? PSAMPLE_STACKS_UNWIND :
						       PSAMPLE_STACKS_FP;
	if (psample_source_target(source, config))
		return ps->log.error;
	if (psample_is_fed(ps))
		source->period = PSAMPLE_SECOND /
				 (source->frequency = config->frequency);
	else if (psample_open_events(ps, config))
		return ps->log.error;
	if (psample_profiling(ps) && psample_profile_open(ps))
		return ps->log.error;
	if (PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms) &&
	    psample_capture_open(ps, config))
		return ps->log.error;
	if (psample_profiling(ps) && psample_room(ps) < 32768)
		return psample_no_memory(&ps->log);
	return psample_wait_open(ps);
}

/* The handle lives in the memory that it accounts for. */
static struct psample *psample_allocate(const struct psample_config *config)
{
	struct psample_memory memory;
	struct psample *ps;

	memset(&memory, 0, sizeof(memory));
	memory.limit = config->memory ? config->memory :
					(size_t)PSAMPLE_DEFAULT_MEMORY;
	memory.allocate = config->allocate;
	memory.release = config->release;
	memory.context = config->context;
	if (config->block)
		psample_memory_use_block(&memory, config->block,
					 config->memory);
	ps = (struct psample *)psample_alloc(&memory, sizeof(*ps));
	if (ps)
		ps->memory = memory;
	return ps;
}

int psample_create(struct psample **handle, const struct psample_config *config,
		   int fed)
{
	struct psample *ps = psample_allocate(config);
	int error;

	*handle = NULL;
	if (!ps) {
		if (config->log)
			config->log(config->context, -ENOMEM,
				    PSAMPLE_MEMORY_MESSAGE);
		return -ENOMEM;
	}
	ps->log.print = config->log;
	ps->log.context = ps->context = config->context;
	ps->log.strict = config->strict;
	ps->on_sample = config->on_sample;
	if (PSAMPLE_WITH_FEED)
		ps->fed = (uint8_t)fed;
	ps->pid = (uint32_t)getpid();
	ps->epoll_fd = ps->timer_fd = -1;
	ps->slice_length = PSAMPLE_SECOND;
	psample_table_init(&ps->first_ids, &ps->memory, 16, 8);
	error = psample_set_up(ps, config);
	if (error)
		psample_close(ps);
	else
		*handle = ps;
	return error;
}

int psample_open(struct psample **ps, const struct psample_config *config)
{
	struct psample_config defaults;

	memset(&defaults, 0, sizeof(defaults));
	return psample_create(ps, config ? config : &defaults, 0);
}

/*
 * A child has no rings, and another thread may have been changing the handle
 * when it was forked. So it frees nothing, and only closes what it inherited.
 */
static void psample_close_in_child(struct psample *ps)
{
	struct psample_file **files = ps->profile.modules.cache.open;
	unsigned i;

	for (i = 0; i < ps->source.rings.count; i++)
		if (ps->source.rings.ring[i].page)
			close(ps->source.rings.ring[i].fd);
	for (i = 0; PSAMPLE_WITH_PROFILE && i < PSAMPLE_MAX_OPEN_FILES; i++)
		if (files[i])
			close(files[i]->fd);
}

void psample_close(struct psample *ps)
{
	struct psample_memory memory;
	int ours;

	if (!ps)
		return;
	ours = ps->pid == (uint32_t)getpid();
	if (ours && ps->phase != PSAMPLE_NEW)
		psample_finish(ps);
	psample_source_detach(&ps->source);
	psample_wait_close(ps);
	if (!ours) {
		psample_close_in_child(ps);
		return;
	}
	psample_source_unmap(&ps->source);
	if (psample_capturing(ps))
		psample_capture_close(ps);
	if (PSAMPLE_WITH_PROFILE)
		psample_profile_close(ps);
	psample_table_free(&ps->first_ids);
	memory = ps->memory;
	psample_free(&memory, ps->source.targets.items);
	psample_free(&memory, ps->source.descriptors.items);
	psample_free(&memory, ps->source.rings.ring);
	psample_free(&memory, ps->source.rings.spare);
	psample_free(&memory, ps);
}
