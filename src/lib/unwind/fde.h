/* DWARF's call frame information, in .eh_frame or .debug_frame. */
#ifndef PSAMPLE_UNWIND_FDE_H
#define PSAMPLE_UNWIND_FDE_H

#include "../arch/arch.h"

/* A frame description entry, with what its common entry (CIE) adds. */
struct psample_fde {
	psample_word start, size;
	struct psample_cursor common, own; /* their instructions */
	uint32_t code_align, return_column;
	int32_t data_align;
};

enum {
	PSAMPLE_NR_STRIPES = 256,
	PSAMPLE_NR_FDE_INDEXES = 8
};

/*
 * Stands in for a missing .eh_frame_hdr, in a fixed size: the code is cut into
 * stripes, each of which knows the stretch of the table that describes it.
 */
struct psample_fde_index {
	uint32_t file, is_debug, last_used;
	uint32_t built; /* for so many bytes of the table */
	struct {
		uint32_t from, to;
	} stripes[PSAMPLE_NR_STRIPES];
};

/* All zero: empty. */
struct psample_fde_indexes {
	uint32_t clock;
	int unfinished;	   /* a search failed, as it met .deadline */
	uint64_t deadline; /* in CPU time, or 0 */
	struct psample_fde_index of[PSAMPLE_NR_FDE_INDEXES];
};

/* Finds the entry that describes @address; returns whether there is one. */
int psample_find_fde(struct psample_fde_indexes *indexes,
		     struct psample_elf *elf, psample_word address,
		     struct psample_fde *fde);

/*
 * Runs @fde up to @address. Returns whether a rule can express the result; if
 * @wary, also whether @fde describes an epilogue, and so every instruction.
 */
int psample_cfi_rule(const struct psample_arch *arch, struct psample_fde *fde,
		     psample_word address, int wary, struct psample_rule *rule);

#endif
