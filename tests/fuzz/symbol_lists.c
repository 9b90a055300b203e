/*
 * /proc/kallsyms, /proc/modules and JIT maps: the input is read as each.
 *
 * Seeds: make test T=unit/symbol_lists
 */
#include <sys/mman.h>

/* For the functions that take a path or an open file. */
#include "lib/code/jit.c"      /* NOLINT(bugprone-suspicious-include) */
#include "lib/code/kallsyms.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const uint64_t addresses[] = { 0,	  0x1000,     0x1084,
				      0xbf000200, 0xbf002404, 0xc0100044,
				      0xc0100100, UINT64_MAX };

static void check(void *first, uint32_t index, uint64_t start, uint64_t size,
		  const char *name)
{
	if (addresses[*(uint32_t *)first + index] - start >= size || !name[0])
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t first = size % 2 ? 5 : 0;
	struct psample_memory memory = { 0 };
	struct psample_lookup lookup = { .addresses = addresses + first,
					 .count = first ? 2 : 8,
					 .memory = &memory,
					 .found = check,
					 .context = &first };
	int fd = memfd_create("list", 0);
	struct psample_jit_map map = { .overlaps_left = PSAMPLE_MAX_OVERLAP };
	void *state = NULL;
	char path[32];
	uint64_t base;

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	psample_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	psample_kernel_base(path, &base);
	while (psample_kallsyms_search(path, path, &lookup, &state) > 0)
		;
	lseek(fd, 0, SEEK_SET);
	psample_lines_open(&map.lines, fd);
	while (psample_jit_scan(&map, &lookup))
		;
	psample_lines_close(&map.lines);
	if (memory.used)
		abort();
	return 0;
}
