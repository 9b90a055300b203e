/*
 * ELF files: their outline, symbols and stubs, and what kernels say of
 * themselves.
 *
 * Seeds: make test T=unit/symbols && make test T=test_elf.py:smallest
 * Options: -max_len=16384
 */
#include "cli/names/kernel.h"
#include "lib/code/plt.h"
#include "lib/code/symbols.h"

enum {
	NR_ADDRESSES = 48
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(void *addresses, uint32_t index, uint64_t start,
		  uint64_t size, const char *name)
{
	if (((uint64_t *)addresses)[index] - start >= size ||
	    strlen(name) >= 2048)
		abort();
}

static void find_names(struct psample_elf *elf, uint64_t from, unsigned step)
{
	uint64_t addresses[NR_ADDRESSES];
	struct psample_memory memory = { 0 };
	struct psample_lookup lookup = { .addresses = addresses,
					 .count = NR_ADDRESSES,
					 .memory = &memory,
					 .found = check,
					 .context = addresses };

	for (unsigned i = 0; i < NR_ADDRESSES; i++)
		addresses[i] = (from & INT64_MAX) + i * step;
	if (psample_symbols_find(elf, &lookup) || memory.used)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct module module = { .path = "[kernel]", .release = "6" };
	struct psample_cache cache = { 0 };
	const struct psample_span *text;
	struct psample_elf elf;
	uint64_t *placement;

	psample_file_wrap(&elf.file, &cache, data, size);
	if (psample_elf_read(&elf))
		return 0;
	psample_elf_checksum(&elf);
	text = psample_elf_text(&elf);
	if (text) {
		find_names(&elf, text->address, 4);
		find_names(&elf, text->address + text->size - 1024, 22);
	}
	find_names(&elf, psample_plt_span(&elf).address, 4);
	find_names(&elf, psample_elf_address(&elf, size / 2), 64);

	kernel_text_start(&elf);
	placement = calloc(elf.nr_sections + 1, sizeof(*placement));
	kernel_module_place(&elf, placement);
	elf.placement = placement;
	find_names(&elf, 0, 8);
	module.kind = PSAMPLE_KIND_KERNEL;
	kernel_file_fits(&elf, "vmlinux", &module);
	free(placement);
	return 0;
}
