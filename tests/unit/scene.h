/*
 * A module and a thread in a few kilobytes of plain bytes. Unit tests make
 * scenes for any architecture, and fuzzers mutate them.
 */
#ifndef SCENE_H
#define SCENE_H

#include "lib/arch/arch.h"
#include "lib/unwind/walk.h"

/* Addresses in the module, which are its file offsets too. */
enum {
	TEXT = 0x100,
	INDEX = 0x400, /* .eh_frame_hdr, or .ARM.exidx */
	TABLE = 0x480, /* .eh_frame, .debug_frame or .ARM.extab */
	IMAGE_END = 0x800
};

/* Addresses at run time. */
enum {
	LOADED = 0x10000,
	JIT = 0x20000,
	SIGPAGE = 0x30000,
	VECTORS = 0x40000,
	STACK = 0x50000
};

enum {
	HAS_EH_FRAME_HDR = 1,
	HAS_EH_FRAME = 2,
	HAS_DEBUG_FRAME = 4,
	HAS_EXIDX = 8
};

enum {
	SCENE_DEPTH = 16
};

struct scene {
	uint8_t machine, big_endian, tables, cut;
	uint16_t entry, index_size;
	uint64_t regs[PSAMPLE_MAX_REGS];
	uint8_t stack[768], image[IMAGE_END];
};

static inline uint8_t scene_word(const struct scene *scene)
{
	return scene->machine == PSAMPLE_X86 || scene->machine == PSAMPLE_ARM ||
			       scene->machine == PSAMPLE_MIPS ?
		       4 :
		       8;
}

/* Each call makes a new file, of which no cache knows anything. */
static inline struct psample_elf scene_elf(const struct scene *scene)
{
	static struct psample_cache cache;
	struct psample_span index = { INDEX, INDEX, scene->index_size };
	struct psample_span table = { TABLE, TABLE, IMAGE_END - TABLE };
	struct psample_span none = { 0 };
	struct psample_elf elf = {
		.word = scene_word(scene),
		.big_endian = scene->big_endian & 1,
		.machine = scene->machine,
		.entry = scene->entry,
		.nr_loads = 2,
		.executable = 1,
		.loads = { { 0, 0, INDEX },
			   { INDEX, INDEX, IMAGE_END - INDEX } },
		.eh_frame_hdr = scene->tables & HAS_EH_FRAME_HDR ? index : none,
		.exidx = scene->tables & HAS_EXIDX ? index : none,
		.eh_frame = scene->tables & HAS_EH_FRAME ? table : none,
		.debug_frame = scene->tables & HAS_DEBUG_FRAME ? table : none
	};

	psample_file_wrap(&elf.file, &cache, scene->image, IMAGE_END);
	return elf;
}

/* The thread has gone. */
static inline int scene_peek(void *elf, psample_word address, void *bytes)
{
	(void)elf;
	(void)address;
	(void)bytes;
	return 0;
}

static inline int scene_locate(void *elf, uint64_t pc,
			       struct psample_place *place)
{
	static const char *const paths[] = { NULL, "module", "[anon]",
					     "[sigpage]", "[vectors]" };

	*place = (struct psample_place){ .pc = pc, .address = pc % LOADED };
	if (pc >= STACK || place->address >= INDEX)
		return 0;
	place->path = paths[pc / LOADED];
	place->elf = pc / LOADED == 1 ? elf : NULL;
	return place->path != NULL;
}

/* Walks the stack, or else the kernel's @chain; @trace lasts until the next. */
static inline enum psample_outcome scene_walk(const struct scene *scene,
					      const uint64_t *chain,
					      unsigned length,
					      struct psample_trace *trace)
{
	static struct psample_place places[SCENE_DEPTH];
	static struct psample_unwinder *unwinder;
	static struct psample_memory memory;
	struct psample_elf elf = scene_elf(scene);
	struct psample_locator locator = { scene_locate, scene_peek, &elf };
	struct psample_snapshot snapshot = { .machine = elf.machine,
					     .word = elf.word,
					     .big_endian = elf.big_endian,
					     .known = UINT64_MAX,
					     .stack = scene->stack,
					     .stack_size = sizeof(scene->stack),
					     .cut = scene->cut };

	if (!unwinder)
		unwinder = psample_unwinder_new(&memory);
	memcpy(snapshot.regs, scene->regs, sizeof(scene->regs));
	*trace = (struct psample_trace){ places, 0, SCENE_DEPTH };
	return chain ? psample_unwind_chain(unwinder, &snapshot, chain, length,
					    &locator, trace) :
		       psample_unwind(unwinder, &snapshot, &locator, trace);
}

/* A fuzzer's input as a scene; NULL if it names no machine. */
static inline const struct scene *scene_from(const uint8_t *data, size_t size)
{
	static struct scene scene;

	memset(&scene, 0, sizeof(scene));
	memcpy(&scene, data, PSAMPLE_MIN(size, sizeof(scene)));
	return psample_arch_of(scene.machine) ? &scene : NULL;
}

#endif
