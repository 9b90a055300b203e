/* How far a transfer has got: a bar on a terminal, and elsewhere some lines. */
#ifndef SERIAL_PROGRESS_H
#define SERIAL_PROGRESS_H

#include <stddef.h>

void begin_progress(const char *verb, const char *name, size_t size);
void show_transfer(size_t done, size_t size);

#endif
