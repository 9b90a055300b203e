/* ELF files that come compressed: kernel modules, and MiniDebugInfo. */
#ifndef NAMES_UNPACK_H
#define NAMES_UNPACK_H

#include <stdio.h>

#include "cli/read/profile.h"
#include "lib/code/elf.h"

bool is_compressed_module(const char *path);

/* Each returns a temporary file; or NULL, with a warning if it had to fail. */
FILE *unpack_module(struct profile *profile, const char *path);
FILE *unpack_minidebuginfo(struct profile *profile, struct psample_elf *elf,
			   const char *path);

#endif
