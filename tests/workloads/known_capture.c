/* Writes one made-up capture, whose bytes must not depend on the machine. */
#define PSAMPLE_IMPLEMENTATION
#include "psample.h"

enum {
	NR_SAMPLES = 3000
};

static struct psample_memory memory;
static struct psample_module module;
static struct psample_tree tree;
static struct psample_writer writer = { .memory = &memory };

static long print(void *file, const void *data, size_t size)
{
	return (long)fwrite(data, 1, size, file);
}

static void charge(uint32_t n)
{
	struct psample_tree_thread thread = { 70000, 70000 + n % 300, "known" };
	struct psample_slice_entry entry = { .count = 1 };

	entry.key.thread = psample_tree_add_thread(&tree, &thread);
	entry.key.cpu = n % 2 * 256;
	for (uint32_t depth = 0; depth <= n % 4; depth++)
		entry.key.stack =
			psample_tree_add_call(&tree, entry.key.stack, &module,
					      (uint64_t)(n % 97) << depth * 15);
	psample_tree_charge(&tree, entry, PSAMPLE_SLICED);
}

static void write_chunks(void)
{
	uint64_t stats[PSAMPLE_NR_STATS] = { 0, 0, 1000000, NR_SAMPLES };

	psample_write_chunk(&writer, PSAMPLE_CHUNK_HEADER);
	psample_write_field(&writer, 1, 1);
	psample_write_field(&writer, 2, UINT64_C(0x0123456789abcdef));
	psample_write_text_field(&writer, 3, "cpu-clock");
	psample_write_other(&writer);
	psample_write_chunk(&writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(&writer, 1, 2);
	psample_write_text_field(&writer, 3, "/bin/known");
	psample_write_news(&writer, &tree);
	psample_write_name(&writer, 2, 0, 97, "low");
	psample_write_counts(&writer, &tree, 0, 1000000);
	psample_write_stats(&writer, PSAMPLE_CHUNK_SLICE, stats);
	psample_write_stats(&writer, PSAMPLE_CHUNK_END, stats);
	psample_write_chunk(&writer, 0);
}

int main(void)
{
	struct psample_output output = { .write = print, .context = stdout };

	psample_tree_init(&tree, &memory);
	for (uint32_t n = 0; n < NR_SAMPLES; n++)
		charge(n);
	write_chunks();
	for (struct psample_chunk *at = writer.first; at; at = at->next)
		if (!psample_output_put(&output, at) ||
		    psample_output_flush(&output, 1))
			return 1;
	return 0;
}
