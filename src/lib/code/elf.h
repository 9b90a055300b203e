/* The outline of an ELF file of any class, byte order and machine. */
#ifndef PSAMPLE_CODE_ELF_H
#define PSAMPLE_CODE_ELF_H

#include "../base/cursor.h"

/* A part of the file and its virtual address. A size of 0 means absent. */
struct psample_span {
	uint64_t offset, address, size;
};

struct psample_section {
	struct psample_span span;
	uint32_t type, flags, link;
	char name[32];
};

enum {
#ifndef PSAMPLE_CORE
	PSAMPLE_SHF_ALLOC = 2,
	PSAMPLE_SHF_EXECUTE = 4,
	PSAMPLE_DT_STRTAB = 5,
#endif
	PSAMPLE_MAX_LOADS = 8
};

struct psample_elf {
	struct psample_file file;
	uint8_t word; /* bytes in an address: 4 or 8 */
	uint8_t big_endian;
	uint8_t nr_loads;
	uint8_t executable; /* a bit for each of .loads */
	uint16_t type, machine;
	uint16_t names_index; /* of the section that names the sections */
	uint32_t flags, nr_sections;
	uint64_t entry;
	uint64_t sections; /* the file offset of their headers */
	struct psample_span loads[PSAMPLE_MAX_LOADS];
#ifndef PSAMPLE_CORE
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
	uint64_t interpreter;	/* the file offset of the loader's path, or 0 */
	uint64_t headers_end;	/* the file offset past the program headers */
	uint64_t section_names; /* a file offset */
	struct psample_span dynamic, eh_frame_hdr, exidx;
	struct psample_span eh_frame, debug_frame; /* from section headers */
	uint32_t checksum, summed; /* of so many bytes; at last UINT32_MAX */
#endif
#ifndef PSAMPLE_IN_HEADER
	/* A relocatable file's user may give each section's address here. */
	const uint64_t *placement;
#endif
};

/* Fills in the rest from .file, which is open. Returns 0 or -ENOEXEC. */
int psample_elf_read(struct psample_elf *elf);

#ifndef PSAMPLE_CORE
/* Keeps the place of a segment that only the optional parts read. */
void psample_elf_note_segment(struct psample_elf *elf, uint32_t type,
			      const struct psample_span *span);

/* Finds the sections with notes, and with tables for unwinding. */
void psample_elf_read_sections(struct psample_elf *elf);
#endif

/* Over those bytes of the file, in its byte order; .at is a file offset. */
struct psample_cursor psample_elf_cursor(struct psample_elf *elf,
					 uint64_t offset, uint64_t size);

/* From a virtual address to its segment's end; failed if it is in none. */
struct psample_cursor psample_elf_at(struct psample_elf *elf, uint64_t address);

/* The executable segment that holds the virtual @address, or NULL. */
const struct psample_span *psample_elf_code(const struct psample_elf *elf,
					    uint64_t address);

/* The first executable segment, or NULL. */
const struct psample_span *psample_elf_text(const struct psample_elf *elf);

/* The virtual address of the code at a file @offset. */
uint64_t psample_elf_address(const struct psample_elf *elf, uint64_t offset);

/* Reads the header of section @index. Returns 0 or -ENOENT. */
int psample_elf_section(struct psample_elf *elf, uint32_t index,
			struct psample_section *section);

/* Reads the header of the section @name. Returns 0 or -ENOENT. */
int psample_elf_find_section(struct psample_elf *elf, const char *name,
			     struct psample_section *section);

uint64_t psample_section_alignment(struct psample_elf *elf, uint32_t index);

/* The value of the first dynamic entry with @tag, or 0. */
uint64_t psample_elf_dynamic(struct psample_elf *elf, uint64_t tag);

/* A cursor from the address in the dynamic entry @tag. */
struct psample_cursor psample_elf_dynamic_at(struct psample_elf *elf,
					     uint64_t tag);

/*
 * Works out some more of .checksum, which tells builds apart where there is no
 * build ID. Returns whether there was any left.
 */
int psample_elf_sum(struct psample_elf *elf);

/* Works out all of it. */
uint32_t psample_elf_checksum(struct psample_elf *elf);

/* Looks through notes for a build ID. Returns its size, or 0. */
uint8_t psample_find_build_id(struct psample_cursor *notes,
			      uint8_t id[PSAMPLE_MAX_BUILD_ID]);

#endif
