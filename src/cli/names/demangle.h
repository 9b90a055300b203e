#ifndef NAMES_DEMANGLE_H
#define NAMES_DEMANGLE_H

#include "cli/read/profile.h"

/* Makes the frames' C++ and Rust names readable, or warns that it cannot. */
void demangle_frames(struct profile *profile);

#endif
