/* A module's instructions, from whichever objdump knows its machine. */
#ifndef ANNOTATE_OBJDUMP_H
#define ANNOTATE_OBJDUMP_H

#include "cli/names/source.h"

struct instruction {
	uint64_t address;
	const char *text; /* without objdump's name for its target */
	uint64_t target;  /* an address that ends the text, or 0 */
	/* For the caller. */
	uint64_t samples, weight;
	uint32_t frame, callee; /* of its address, and of its target */
};

struct code {
	uint64_t start, end;
	bool is_compact; /* known to be Thumb, MIPS16 or microMIPS */
	struct psample_array instructions; /* by address */
};

struct objdump {
	const char *program; /* the user's choice, or NULL */
	bool given_up;
};

/* Fills in @code's instructions from the open @source, or warns. */
void disassemble(struct objdump *objdump, struct source *source,
		 struct code *code);

#endif
