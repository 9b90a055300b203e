#include "writer.h"

enum {
	PSAMPLE_MAX_NUMBER = 10 /* bytes */
};

void psample_write_chunk(struct psample_writer *writer, int kind)
{
	struct psample_chunk *open = &writer->open, *chunk = NULL;
	size_t size = sizeof(*chunk) + open->size;

	if (open->kind)
		chunk = (struct psample_chunk *)psample_alloc(writer->memory,
							      size);
	if (chunk) {
		struct psample_chunk **link =
			writer->last ? &writer->last->next : &writer->first;

		*chunk = *open;
		memcpy(chunk + 1, writer->payload, open->size);
		chunk->next = *link;
		*link = chunk;
		writer->last = chunk;
		writer->queued += size;
	}
	if (open->kind)
		open->after_loss = !chunk;
	open->kind = (uint8_t)kind;
	open->size = 0;
}

void psample_writer_drop(struct psample_writer *writer,
			 struct psample_chunk *before)
{
	struct psample_chunk **link = before ? &before->next : &writer->first;
	struct psample_chunk *chunk = *link;

	*link = chunk->next;
	if (chunk == writer->last)
		writer->last = before;
	writer->queued -= sizeof(*chunk) + chunk->size;
	psample_free(writer->memory, chunk);
}

/* Opens a chunk, unless one of @kind is open with that room; says which. */
static int psample_write_needs(struct psample_writer *writer, int kind,
			       size_t size)
{
	if (writer->open.kind == kind &&
	    writer->open.size + size <= PSAMPLE_MAX_PAYLOAD)
		return 0;
	psample_write_chunk(writer, kind);
	return 1;
}

void psample_write_bytes(struct psample_writer *writer, const void *bytes,
			 size_t size)
{
	memcpy(writer->payload + writer->open.size, bytes, size);
	writer->open.size = (uint16_t)(writer->open.size + size);
}

static void psample_write_number(struct psample_writer *writer, uint64_t value)
{
	for (; value > 127; value >>= 7)
		writer->payload[writer->open.size++] = (uint8_t)(value | 128);
	writer->payload[writer->open.size++] = (uint8_t)value;
}

static void psample_write_string(struct psample_writer *writer,
				 const void *bytes, size_t size)
{
	size = PSAMPLE_MIN(size, (size_t)PSAMPLE_MAX_STRING);
	psample_write_number(writer, size);
	psample_write_bytes(writer, bytes, size);
}

void psample_write_field(struct psample_writer *writer, unsigned key,
			 uint64_t value)
{
	if (!value)
		return;
	psample_write_number(writer, 2 * key);
	psample_write_number(writer, value);
}

void psample_write_string_field(struct psample_writer *writer, unsigned key,
				const void *bytes, size_t size)
{
	if (!size)
		return;
	psample_write_number(writer, 2 * key + 1);
	psample_write_string(writer, bytes, size);
}

void psample_write_text_field(struct psample_writer *writer, unsigned key,
			      const char *text)
{
	psample_write_string_field(writer, key, text, text ? strlen(text) : 0);
}

void psample_write_other(struct psample_writer *writer)
{
	static const char name[] = "[other]";

	psample_write_chunk(writer, PSAMPLE_CHUNK_THREADS);
	psample_write_bytes(writer, "\1\0\0", 3);
	psample_write_string(writer, name, sizeof(name) - 1);
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, PSAMPLE_KIND_LABEL);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, name);
	psample_write_chunk(writer, PSAMPLE_CHUNK_FRAMES);
	psample_write_bytes(writer, "\1\1\0\0", 4);
	psample_write_chunk(writer, PSAMPLE_CHUNK_STACKS);
	psample_write_bytes(writer, "\1\0\1", 3);
}

void psample_write_name(struct psample_writer *writer, uint32_t module,
			uint64_t start, uint64_t size, const char *name)
{
	size_t length = strlen(name);

	if (writer->subject != module)
		psample_write_chunk(writer, 0);
	writer->subject = module;
	if (psample_write_needs(writer, PSAMPLE_CHUNK_NAMES,
				3 * PSAMPLE_MAX_NUMBER + length))
		psample_write_number(writer, module + 1);
	psample_write_number(writer, start);
	psample_write_number(writer, size);
	psample_write_string(writer, name, length);
}

/* The next item of @table that was not told yet, with room made for it. */
static const void *psample_write_next(struct psample_writer *writer, int kind,
				      const struct psample_table *table,
				      uint32_t *told, uint32_t due)
{
	if (*told == due)
		return NULL;
	if (psample_write_needs(writer, kind, 4 * PSAMPLE_MAX_NUMBER)) {
		psample_write_number(writer, *told + 2);
		writer->subject = 0;
	}
	return psample_table_at(table, ++*told);
}

void psample_write_news(struct psample_writer *writer,
			struct psample_tree *tree)
{
	const struct psample_tree_thread *thread;
	const struct psample_tree_frame *frame;
	const struct psample_tree_stack *stack;

	while ((thread = (const struct psample_tree_thread *)psample_write_next(
			writer, PSAMPLE_CHUNK_THREADS, &tree->threads,
			&tree->told_threads, tree->threads.array.count))) {
		psample_write_number(writer, thread->pid);
		psample_write_number(writer, thread->tid);
		psample_write_string(writer, thread->comm,
				     strlen(thread->comm));
	}
	while ((frame = (const struct psample_tree_frame *)psample_write_next(
			writer, PSAMPLE_CHUNK_FRAMES, &tree->frames,
			&tree->told_frames, tree->due_frames))) {
		psample_write_number(writer, frame->module + 1);
		psample_write_number(writer, frame->address);
		psample_write_number(writer, frame->distance);
	}
	while ((stack = (const struct psample_tree_stack *)psample_write_next(
			writer, PSAMPLE_CHUNK_STACKS, &tree->stacks,
			&tree->told_stacks, tree->due_stacks))) {
		uint32_t back =
			stack->caller ? tree->told_stacks - stack->caller : 0;
		uint32_t id = stack->frame + 1;

		psample_write_number(writer,
				     (id == writer->subject + 1 ? 0 : 2 * id) +
					     (back == 1));
		if (back != 1)
			psample_write_number(writer, back);
		writer->subject = PSAMPLE_MAX(writer->subject, id);
	}
}

static int psample_compare_groups(const struct psample_slice_entry *a,
				  const struct psample_slice_entry *b)
{
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	if (a->key.thread != b->key.thread)
		return a->key.thread < b->key.thread ? -1 : 1;
	return (a->key.cpu - b->key.cpu) * 8 + a->key.state - b->key.state;
}

static int psample_compare_entries(const void *first, const void *second)
{
	const struct psample_slice_entry *a =
		(const struct psample_slice_entry *)first;
	const struct psample_slice_entry *b =
		(const struct psample_slice_entry *)second;
	int order = psample_compare_groups(a, b);

	return order ? order : (int)(a->key.stack - b->key.stack);
}

/* @count entries in order, as groups; each ends before the chunk does. */
static void psample_write_entries(struct psample_writer *writer,
				  const struct psample_slice_entry *entry,
				  uint32_t count, uint64_t start, uint64_t end)
{
	const struct psample_slice_entry *last = entry + count;
	const size_t room = PSAMPLE_MAX_PAYLOAD - 2 * PSAMPLE_MAX_NUMBER;

	while (entry < last) {
		const struct psample_slice_entry *first = entry;
		uint32_t before = 0;

		if (psample_write_needs(writer, PSAMPLE_CHUNK_COUNTS,
					6 * PSAMPLE_MAX_NUMBER)) {
			psample_write_number(writer, start);
			psample_write_number(writer, end - start);
		}
		psample_write_number(writer, first->key.thread + 1);
		psample_write_number(writer, first->key.cpu);
		psample_write_number(writer, first->key.state);
		psample_write_number(writer, first->time);
		do {
			psample_write_number(
				writer, 2 * (entry->key.stack + 1 - before) +
						(entry->count > 1));
			if (entry->count > 1)
				psample_write_number(writer, entry->count);
			before = entry++->key.stack + 1;
		} while (entry < last && writer->open.size < room &&
			 entry->key.stack >= before &&
			 !psample_compare_groups(first, entry));
		psample_write_number(writer, 0);
	}
}

void psample_write_counts(struct psample_writer *writer,
			  struct psample_tree *tree, uint64_t start,
			  uint64_t end)
{
	struct psample_slice_entry other = { { 0, 0, 0, 0 }, 0, 0 };

	psample_write_chunk(writer, 0);
	writer->open.time = end;
	if (tree->slice.count) {
		psample_sort(tree->slice.items, tree->slice.count,
			     sizeof(other), psample_compare_entries);
		psample_write_entries(
			writer,
			(const struct psample_slice_entry *)tree->slice.items,
			tree->slice.count, start, end);
	}
	tree->slice.count = 0;
	for (; other.key.state < PSAMPLE_NR_STATES; other.key.state++) {
		uint64_t *left = &tree->unwritten[other.key.state];

		for (; *left; *left -= other.count) {
			other.count = (uint32_t)PSAMPLE_MIN(*left, UINT32_MAX);
			psample_write_entries(writer, &other, 1, start, end);
		}
	}
}

void psample_write_stats(struct psample_writer *writer,
			 enum psample_chunk_kind kind, const uint64_t *stats)
{
	unsigned key;

	psample_write_chunk(writer, (int)kind);
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		psample_write_field(writer, key, stats[key]);
	psample_write_chunk(writer, 0);
}
