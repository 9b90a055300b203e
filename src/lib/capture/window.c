#include "window.h"
#include "../base/cursor.h"

static int psample_is_counted(const struct psample_chunk *chunk)
{
	return chunk->kind == PSAMPLE_CHUNK_COUNTS ||
	       chunk->kind == PSAMPLE_CHUNK_PROCESSES ||
	       chunk->kind == PSAMPLE_CHUNK_READINGS ||
	       chunk->kind == PSAMPLE_CHUNK_UNSAMPLED ||
	       chunk->kind == PSAMPLE_CHUNK_WAITS ||
	       chunk->kind == PSAMPLE_CHUNK_SPANS ||
	       chunk->kind == PSAMPLE_CHUNK_SLICE;
}

/* The start of the first slice that ends after @horizon, or NULL. */
static const struct psample_chunk *
psample_window_start(const struct psample_writer *writer, uint64_t horizon)
{
	const struct psample_chunk *chunk = writer->first;

	while (chunk && !(psample_is_counted(chunk) && chunk->time > horizon))
		chunk = chunk->next;
	return chunk;
}

/* Later slices need the definitions of their epoch, but no earlier counts. */
static void psample_window_cut(struct psample_writer *writer,
			       const struct psample_chunk *start)
{
	struct psample_chunk *before = NULL, *chunk;

	while ((chunk = before ? before->next : writer->first) != start) {
		if (chunk->epoch != start->epoch || psample_is_counted(chunk))
			psample_writer_drop(writer, before);
		else
			before = chunk;
	}
}

int psample_window_trim(struct psample_writer *writer, uint64_t horizon,
			size_t budget)
{
	const struct psample_chunk *start;
	unsigned cuts = 0;

	while ((!cuts || writer->queued > budget) &&
	       (start = psample_window_start(writer, horizon))) {
		psample_window_cut(writer, start);
		horizon = start->time;
		cuts++;
	}
	return cuts > 1;
}

void psample_window_sum(const struct psample_writer *writer, uint64_t *stats)
{
	const struct psample_chunk *chunk;
	int first = 1;

	memset(stats, 0, PSAMPLE_NR_STATS * sizeof(*stats));
	for (chunk = writer->first; chunk; chunk = chunk->next) {
		struct psample_cursor cur =
			psample_cursor_over(chunk + 1, chunk->size);

		if (chunk->kind != PSAMPLE_CHUNK_SLICE)
			continue;
		while (psample_more(&cur)) {
			uint64_t key = psample_get_uleb(&cur) / 2;
			uint64_t value = psample_get_uleb(&cur);

			if (key != PSAMPLE_STAT_START || first)
				stats[key] += value;
		}
		stats[PSAMPLE_STAT_END] = chunk->time;
		first = 0;
	}
}
