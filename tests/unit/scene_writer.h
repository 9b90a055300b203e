/* Writes the code, tables, registers and stack of one scene. */
#ifndef SCENE_WRITER_H
#define SCENE_WRITER_H

#include "../fuzz/seed.h"
#include "scene.h"

/* A string literal and its length, NULs and all. */
#define BYTES(text) text, sizeof(text) - 1

static struct scene scene;
static const struct psample_arch *arch;
static unsigned table_end, cie, nr_fdes;

static inline void store(uint8_t *to, uint64_t value, unsigned size)
{
	for (unsigned i = 0; i < size; i++, value >>= 8)
		to[scene.big_endian ? size - 1 - i : i] = (uint8_t)value;
}

static inline void put(uint64_t value, unsigned size)
{
	store(scene.image + table_end, value, size);
	table_end += size;
}

static inline void put_bytes(const char *bytes, size_t size)
{
	memcpy(scene.image + table_end, bytes, size);
	table_end += (unsigned)size;
}

static inline void set_register(unsigned dwarf_number, uint64_t value)
{
	scene.regs[psample_perf_number(arch, dwarf_number)] = value;
}

static inline void set_stack(unsigned offset, uint64_t value)
{
	store(scene.stack + offset, value, scene_word(&scene));
}

static inline void begin_scene(enum psample_machine machine, unsigned tables)
{
	memset(&scene, 0, sizeof(scene));
	scene.machine = (uint8_t)machine;
	scene.tables = (uint8_t)tables;
	arch = psample_arch_of(machine);
	table_end = TABLE;
	nr_fdes = 0;
	set_register(arch->sp, STACK);
}

static inline void end_entry(unsigned start)
{
	store(scene.image + start, table_end - start - 4, 4);
}

/* Code is aligned to 1 and data to minus a word. */
static inline void add_cie(const char *instructions, size_t size)
{
	int is_debug = scene.tables & HAS_DEBUG_FRAME;

	cie = table_end;
	put(0, 4);
	put(is_debug ? UINT32_MAX : 0, 4);
	if (is_debug)
		put_bytes(BYTES("\4\0\4\0\1"));
	else
		put_bytes(BYTES("\1zPLR\0\1"));
	put(128u - scene_word(&scene), 1);
	put(arch->roles[PSAMPLE_RETURN], 1);
	if (!is_debug)
		put_bytes(BYTES("\7\x9b....\x03\x1b"));
	put_bytes(instructions, size);
	end_entry(cie);
}

/* For the index to be sorted, add functions in the order of their addresses. */
static inline void add_fde(unsigned start, unsigned length,
			   const char *instructions, size_t size)
{
	uint8_t *index = scene.image + INDEX;
	unsigned entry = table_end;

	put(0, 4);
	if (scene.tables & HAS_DEBUG_FRAME) {
		put(cie - TABLE, 4);
		put(start, scene_word(&scene));
		put(length, scene_word(&scene));
	} else {
		put(table_end - cie, 4);
		put(start - table_end, 4);
		put(length, 4);
		put_bytes(BYTES("\4LSDA"));
	}
	put_bytes(instructions, size);
	end_entry(entry);
	if (!(scene.tables & HAS_EH_FRAME_HDR))
		return;
	scene.index_size = (uint16_t)(12 + 8 * ++nr_fdes);
	store(index + 4, TABLE - INDEX - 4, 4);
	store(index + 8, nr_fdes, 4);
	store(index + scene.index_size - 8, start - INDEX, 4);
	store(index + scene.index_size - 4, entry - INDEX, 4);
	memcpy(index, (uint8_t[]){ 1, 0x1b, 0x03, 0x3b }, 4);
}

static inline void add_exidx(unsigned start, uint32_t word)
{
	unsigned at = INDEX + scene.index_size;

	store(scene.image + at, (start - at) & 0x7fffffff, 4);
	store(scene.image + at + 4, word, 4);
	scene.index_size += 8;
}

#endif
