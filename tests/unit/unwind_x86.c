/*
 * The x86-64 reader against the compiler's own tables, in the C library or in
 * the file given as an argument.
 */
#include "check.h"
#include "lib/unwind/decode.h"
#include "lib/unwind/fde.h"

static struct psample_decoder decoder;
static struct psample_elf elf;
static unsigned functions, misread, right, declined, wrong, stride = 16;

static int agree(const struct psample_rule *a, const struct psample_rule *b)
{
	/* Beside a frame pointer sp serves too, which tables do not tell. */
	return a->base != b->base || a->offset == b->offset;
}

static void compare_at(const struct psample_fde *fde, uint64_t address,
		       int returned)
{
	struct psample_fde unread = *fde;
	struct psample_rule table, read;

	if (!psample_cfi_rule(psample_arch_of(PSAMPLE_X86_64), &unread,
			      address - (unsigned)returned, 0, &table) ||
	    table.flags)
		return;
	if (!psample_decode_rule(&decoder, &elf, address, returned, &read))
		declined++;
	else if (agree(&table, &read))
		right++;
	else
		wrong++;
}

static void compare_function(const struct psample_fde *fde)
{
	uint64_t address = fde->start, end = address + fde->size;
	struct psample_segment code;
	struct psample_step step;
	int padding = 0;

	for (; address < end; address += step.size) {
		struct psample_cursor ahead = psample_elf_at(&elf, address);
		uint64_t bytes = psample_get(&ahead, 2);

		CHECK(psample_segment_open(&code, &elf, address));
		psample_step_at(&code, (uint32_t)address, &step);
		/* Or something that only the kernel runs. */
		if (step.flow == PSAMPLE_TRAP)
			return;
		/* The no-ops after a jump never run. */
		padding &= bytes == 0x1f0f || (bytes & 0xff) == 0x66 ||
			   (bytes & 0xff) == 0x90;
		if (!padding)
			compare_at(fde, address, 0);
		if (step.flow == PSAMPLE_CALL)
			compare_at(fde, address + step.size, 1);
		padding |= step.flow >= PSAMPLE_JUMP &&
			   step.condition == PSAMPLE_ALWAYS;
	}
	misread += address != end;
}

static void rules_agree_with_the_compilers(void)
{
	static struct psample_fde_indexes indexes;
	const struct psample_span *text = psample_elf_text(&elf);
	struct psample_fde fde;
	unsigned total;

	for (uint64_t at = text->address; at - text->address < text->size;
	     at++) {
		if (!psample_find_fde(&indexes, &elf, at, &fde))
			continue;
		if (functions++ % stride == 0)
			compare_function(&fde);
		at = fde.start + fde.size - 1;
	}
	total = right + declined + wrong;
	if (stride == 1)
		printf("%u right, %u declined, %u wrong\n", right, declined,
		       wrong);
	CHECK(total > 5000);
	CHECK_EQUAL(misread, 0);
	CHECK(right >= total / 100 * 95);
	CHECK(wrong <= total / 100);
}

/* The deadline has always passed, so each search adds only a little. */
static void an_index_built_in_steps_agrees_with_the_linkers(void)
{
	static struct psample_fde_indexes indexes = { .deadline = 1 };
	const struct psample_span *text = psample_elf_text(&elf);
	struct psample_elf bare = elf;
	struct psample_fde ours, theirs;
	unsigned pauses = 0, found = 0;

	bare.eh_frame_hdr.size = 0;
	do {
		indexes.unfinished = 0;
		psample_find_fde(&indexes, &bare, text->address, &ours);
	} while (indexes.unfinished && ++pauses < 1000);
	CHECK(pauses > 10 && pauses < 1000);
	for (uint64_t at = text->address; at - text->address < text->size;
	     at += 499) {
		if (!psample_find_fde(&indexes, &elf, at, &theirs))
			continue;
		found++;
		CHECK(psample_find_fde(&indexes, &bare, at, &ours) &&
		      ours.start == theirs.start);
	}
	CHECK(found > 1000);
}

int main(int argc, char **argv)
{
	const char *path = "/lib/x86_64-linux-gnu/libc.so.6";
	static struct psample_memory memory;
	static struct psample_cache cache;

	if (argc > 1) {
		path = argv[1];
		stride = 1;
	}
	if (psample_cache_init(&cache, &memory) ||
	    psample_file_open(&elf.file, &cache, path) ||
	    psample_elf_read(&elf)) {
		printf("SKIP %s: needs %s\n", __FILE__, path);
	} else {
		RUN(rules_agree_with_the_compilers);
		RUN(an_index_built_in_steps_agrees_with_the_linkers);
	}
	psample_cache_free(&cache, &memory);
	return check_failures != 0;
}
