#include "output.h"
#include "../base/system.h"

enum {
	PSAMPLE_LINES_PER_STEP = 8
};

void psample_output_begin(struct psample_output *output)
{
	output->kept = NULL;
	output->sequence = output->ended = 0;
	output->size = output->sent = output->line_size = output->line_sent = 0;
	if (PSAMPLE_WITH_CONSOLE && output->armor)
		psample_armor_init(output->armor,
				   (uint32_t)psample_now(PSAMPLE_MONOTONIC) ^
					   (uint32_t)getpid());
}

static uint8_t *psample_store(uint8_t *to, uint32_t value, unsigned size)
{
	for (; size; size--, value >>= 8)
		*to++ = (uint8_t)value;
	return to;
}

/* Returns whether there was room. */
static int psample_output_put(struct psample_output *output,
			      const struct psample_chunk *chunk)
{
	unsigned size = PSAMPLE_CHUNK_HEAD + chunk->size;
	uint8_t *start = output->bytes + output->size, *at = start + 3;

	if (output->size + size + PSAMPLE_CHUNK_TAIL > sizeof(output->bytes))
		return 0;
	memcpy(start, PSAMPLE_MAGIC, (size_t)(at - start));
	at = psample_store(at, chunk->kind, 1);
	at = psample_store(at, chunk->size, 2);
	at = psample_store(at, output->sequence++, 2);
	at = psample_store(at, chunk->epoch, 2);
	memcpy(at, chunk + 1, chunk->size);
	psample_store(start + size, psample_crc32(0, start, size),
		      PSAMPLE_CHUNK_TAIL);
	output->size += size + PSAMPLE_CHUNK_TAIL;
	output->ended = chunk->kind == PSAMPLE_CHUNK_END;
	return 1;
}

static int psample_output_send(const struct psample_output *output,
			       const void *bytes, unsigned size, unsigned *sent)
{
	while (*sent < size) {
		long taken = output->write(output->context,
					   (const char *)bytes + *sent,
					   size - *sent);

		if (taken <= 0)
			return taken ? (int)taken : -EAGAIN;
		*sent += (unsigned)taken;
	}
	return 0;
}

/* With @pause, it also writes what would be held back for more to come. */
static int psample_output_lines(struct psample_output *output, int pause)
{
	unsigned left = PSAMPLE_LINES_PER_STEP;
	int error;

	while (!(error = psample_output_send(output, output->line,
					     output->line_size,
					     &output->line_sent))) {
		output->line_sent = 0;
		output->line_size = (unsigned)psample_armor_line(output->armor,
								 output->line);
		if (output->line_size && !--left)
			return 1;
		if (output->line_size)
			continue;
		if (output->sent < output->size) {
			output->sent += (unsigned)psample_armor_put(
				output->armor, output->bytes + output->sent,
				output->size - output->sent);
		} else if (pause && output->size) {
			psample_armor_flush(output->armor, output->ended);
			output->size = output->sent = 0;
		} else {
			break;
		}
	}
	return error;
}

int psample_output_step(struct psample_output *output,
			struct psample_writer *writer)
{
	struct psample_chunk *chunk;
	int error;

	for (;;) {
		chunk = output->kept ? output->kept->next : writer->first;
		if (output->ended)
			chunk = NULL;
		if (!chunk || !psample_output_put(output, chunk))
			break;
		if (output->keeps)
			output->kept = chunk;
		else
			psample_writer_drop(writer, NULL);
	}
	if (PSAMPLE_WITH_CONSOLE && output->armor)
		error = psample_output_lines(output, !chunk);
	else
		error = psample_output_send(output, output->bytes, output->size,
					    &output->sent);
	if (error)
		return error;
	output->size = output->sent = 0;
	return chunk != NULL;
}
