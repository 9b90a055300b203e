/* Writes a frozen slice: its new threads, frames and stacks, and its counts. */
#include "capture.h"

enum {
	PSAMPLE_ITEMS_PER_STEP = 128
};

void psample_slice_init(struct psample_slice *slice,
			struct psample_memory *memory)
{
	memset(slice, 0, sizeof(*slice));
	psample_table_init(&slice->counts.table, memory,
			   sizeof(struct psample_count),
			   offsetof(struct psample_count, count));
}

void psample_slice_freeze(struct psample_capture *capture,
			  const struct psample_tree *tree, uint64_t end)
{
	struct psample_setup *setup = capture->stage.setup;
	struct psample_slice_job *job = &capture->job;
	uint64_t *stats = job->slice.stats;
	unsigned key;

	job->slice = capture->slice;
	psample_slice_init(&capture->slice, &setup->memory);
	job->tree = tree;
	job->threads = tree->threads.array.count;
	job->stacks = tree->stacks.array.count;
	job->looked_at = capture->epoch.stacks;
	job->sorted = job->written = job->intervals = 0;
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		capture->totals[key] += stats[key];
	capture->slice_start = PSAMPLE_MAX(end, capture->slice_start);
	stats[PSAMPLE_STAT_START] = capture->totals[PSAMPLE_STAT_END];
	stats[PSAMPLE_STAT_END] = (capture->slice_start - setup->origin) / 1000;
	capture->totals[PSAMPLE_STAT_END] = stats[PSAMPLE_STAT_END];
	psample_write_header(capture);
}

uint32_t psample_define_frame(struct psample_capture *capture,
			      struct psample_module *module, uint64_t address)
{
	struct psample_epoch *epoch = &capture->epoch;
	uint32_t nr_modules = epoch->modules.array.count,
		 nr_frames = epoch->frames.array.count;
	const struct psample_epoch_module *last =
		psample_epoch_module_at(capture, epoch->last_module);
	struct psample_epoch_frame key = { address, epoch->last_module, 0 };
	struct psample_writer *writer = &capture->writer;
	const struct psample_mapping *function;
	uint32_t id;

	if (!last || last->module != module)
		key.module = epoch->last_module =
			psample_table_add(&epoch->modules, &module);
	id = key.module ? psample_table_add(&epoch->frames, &key) : 0;
	writer->failed |= !id;
	if (key.module > nr_modules)
		psample_write_module(writer, key.module, module);
	if (id <= nr_frames)
		return id;
	psample_epoch_frame_at(capture, id)->unnamed =
		psample_epoch_module_at(capture, key.module)->unnamed;
	psample_epoch_module_at(capture, key.module)->unnamed = id;
	psample_write_needs(writer, PSAMPLE_CHUNK_FRAMES,
			    3 * PSAMPLE_MAX_NUMBER, id + 1);
	psample_write_number(writer, key.module + 1);
	psample_write_number(writer, address);
	/* A start that is not known yet may follow, as a name without words. */
	function = psample_mapping_at(module->unnamed, address);
	psample_write_number(
		writer,
		function ? 1 + address - (function->start - function->offset) :
			   0);
	return id;
}

static void psample_write_thread(struct psample_writer *writer,
				 const struct psample_tree *tree, uint32_t id)
{
	const struct psample_tree_thread *thread =
		(const struct psample_tree_thread *)psample_table_at(
			&tree->threads, id);

	psample_write_needs(writer, PSAMPLE_CHUNK_THREADS,
			    4 * PSAMPLE_MAX_NUMBER, id + 1);
	psample_write_number(writer, thread->pid);
	psample_write_number(writer, thread->tid);
	psample_write_text(writer, thread->comm);
}

static void psample_write_stack(struct psample_capture *capture, uint32_t id)
{
	const struct psample_stack *stack =
		psample_stack_at(capture->job.tree, id);
	uint32_t frame =
		psample_define_frame(capture, stack->module, stack->address) +
		1;
	uint32_t back = stack->caller ? id - stack->caller : 0;
	struct psample_writer *writer = &capture->writer;
	uint32_t *highest = &capture->job.highest_frame;

	if (psample_write_needs(writer, PSAMPLE_CHUNK_STACKS,
				2 * PSAMPLE_MAX_NUMBER, id + 1))
		*highest = 0;
	psample_write_number(writer, (frame == *highest + 1 ? 0 : 2 * frame) +
					     (back == 1));
	if (back != 1)
		psample_write_number(writer, back);
	*highest = PSAMPLE_MAX(*highest, frame);
}

static int psample_share_group(const struct psample_count *a,
			       const struct psample_count *b)
{
	return a->key.thread == b->key.thread && a->key.cpu == b->key.cpu &&
	       a->key.state == b->key.state && a->key.event == b->key.event &&
	       a->span == b->span;
}

/* Order only saves bytes, so different groups may now and then rank alike. */
static uint64_t psample_rank_of(const struct psample_count *count)
{
	const struct psample_count_key *key = &count->key;
	uint64_t group =
		key->thread << 12 ^ count->span << 9 ^
		(uint32_t)(key->cpu << 5 ^ key->event << 2 ^ key->state);

	return group << 32 | (count->time ? count->time : key->stack);
}

/* The count to write next, or NULL. They are sorted a run at a time. */
static const struct psample_count *
psample_next_count(struct psample_slice_job *job)
{
	uint32_t within = job->written % PSAMPLE_RUN, i = 0, step = 0;
	uint32_t first = job->written - within;
	const struct psample_count *count;

	for (; job->sorted == first + i && i < PSAMPLE_RUN &&
	       (count = psample_count_at(&job->slice.counts, job->sorted));
	     job->sorted++, i++)
		job->order[i] = psample_rank_of(count) * PSAMPLE_RUN + i;
	while (psample_sort_step(job->order, i, step))
		step++;
	if (job->written >= job->sorted)
		return NULL;
	return psample_count_at(&job->slice.counts,
				first + job->order[within] % PSAMPLE_RUN);
}

int psample_write_timed(struct psample_capture *capture, int kind)
{
	struct psample_writer *writer = &capture->writer;
	uint64_t start = capture->job.slice.stats[PSAMPLE_STAT_START];
	uint64_t end = capture->job.slice.stats[PSAMPLE_STAT_END];

	if (!psample_write_needs(writer, kind, 12 * PSAMPLE_MAX_NUMBER, start))
		return 0;
	psample_write_number(writer, end - start);
	writer->open.time = end;
	return 1;
}

/* Writes the counts that share a group with the next, as far as they fit. */
static void psample_write_group(struct psample_capture *capture,
				const struct psample_count *first)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_writer *writer = &capture->writer;
	const struct psample_count *count = first;
	unsigned weighted =
		!capture->stage.setup->events[first->key.event].period;
	uint32_t unit = psample_time_unit(capture->output.armor);
	uint32_t before = 0, time = first->time;
	unsigned timed = time != 0;

	psample_write_timed(capture, PSAMPLE_CHUNK_COUNTS);
	psample_write_number(writer, first->key.thread + 1);
	psample_write_number(writer, first->key.cpu);
	psample_write_number(writer,
			     first->key.state +
				     8 * (weighted + timed + !!first->span +
					  !!first->key.event));
	psample_write_number(writer, time);
	psample_write_pair(writer, PSAMPLE_LABEL_EVENT, first->key.event);
	psample_write_pair(writer, PSAMPLE_LABEL_SPAN, first->span);
	psample_write_pair(writer, PSAMPLE_LABEL_WEIGHTS, weighted);
	psample_write_pair(writer, PSAMPLE_LABEL_TIMES, timed * unit);
	do {
		psample_write_number(writer,
				     2 * (count->key.stack + 1 - before) +
					     (count->count > 1));
		if (count->count > 1)
			psample_write_number(writer, count->count);
		if (weighted)
			psample_write_number(writer, count->weight);
		if (timed)
			psample_write_number(writer,
					     count->time / unit - time / unit);
		else
			before = count->key.stack + 1;
		time = count->time;
		job->written++;
		count = psample_next_count(job);
	} while (count && count->count && count->key.stack >= before &&
		 (count->time != 0) == timed &&
		 psample_share_group(first, count) &&
		 writer->open.size <
			 PSAMPLE_MAX_PAYLOAD - 4 * PSAMPLE_MAX_NUMBER);
	psample_write_number(writer, 0);
}

/* Returns about how many items it wrote, which is 0 if none were left. */
static uint32_t psample_write_next(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_epoch *epoch = &capture->epoch;
	const struct psample_count *count;
	const struct psample_stack *stack;
	uint32_t before = job->written;

	if (epoch->threads < job->threads) {
		psample_write_thread(&capture->writer, job->tree,
				     ++epoch->threads);
	} else if (job->looked_at < job->stacks) {
		stack = psample_stack_at(job->tree, job->looked_at + 1);
		if (!stack->module->build_id_size && stack->module->elf &&
		    psample_elf_sum(stack->module->elf))
			return PSAMPLE_ITEMS_PER_STEP;
		job->looked_at++;
		psample_define_frame(capture, stack->module, stack->address);
	} else if (epoch->stacks < job->stacks) {
		psample_write_stack(capture, ++epoch->stacks);
	} else if (!PSAMPLE_WITH_INTERVALS ||
		   !psample_write_intervals(capture)) {
		count = psample_next_count(job);
		if (count && count->count)
			psample_write_group(capture, count);
		else
			job->written++;
		return count ? job->written - before : 0;
	}
	return 1;
}

int psample_slice_step(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	uint32_t done = 0, items;

	while ((items = psample_write_next(capture)))
		if ((done += items) >= PSAMPLE_ITEMS_PER_STEP)
			return 1;
	capture->writer.open.time = job->slice.stats[PSAMPLE_STAT_END];
	psample_write_stats(&capture->writer, PSAMPLE_CHUNK_SLICE,
			    job->slice.stats);
	psample_table_free(&job->slice.counts.table);
	psample_array_free(capture->writer.memory, &job->slice.intervals);
	job->tree = NULL;
	return 0;
}
