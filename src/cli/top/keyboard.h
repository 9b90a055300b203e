#ifndef TOP_KEYBOARD_H
#define TOP_KEYBOARD_H

#include <stdbool.h>
#include <termios.h>

/*
 * Makes standard input give each key at once, unechoed, and keeps its former
 * modes in @saved. Returns false if it is no terminal.
 */
bool take_keyboard(struct termios *saved);

#endif
