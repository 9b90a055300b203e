/* Go keeps its functions' names for its own tracebacks, stripped or not. */
#ifndef NAMES_GO_H
#define NAMES_GO_H

#include "lib/code/symbols.h"

/* As psample_symbols_find(), from the pclntab; other files give nothing. */
void go_symbols_find(struct psample_elf *elf,
		     const struct psample_lookup *lookup);

#endif
