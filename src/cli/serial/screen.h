/* Shows the tables of the board's "top --stdio" as screens, and takes keys. */
#ifndef SERIAL_SCREEN_H
#define SERIAL_SCREEN_H

#include <stdbool.h>
#include <stddef.h>

/* The terminal is put back at exit. */
void open_screen(void);

void show_on_screen(void *context, const char *text, size_t size);

bool screen_is_drawn(void);

/* The next key that was typed, or 0. */
int typed_key(void);

#endif
