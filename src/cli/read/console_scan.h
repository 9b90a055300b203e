/* Finds the lines of docs/console-format.md in whatever a terminal showed. */
#ifndef CONSOLE_SCAN_H
#define CONSOLE_SCAN_H

#include "lib/capture/armor.h"

struct console_line {
	uint64_t number;
	uint16_t id;
	uint16_t group_bytes;
	char kind;
	uint8_t payload[PSAMPLE_ARMOR_PAYLOAD];
};

/* The start of a line that something interrupted. */
struct console_head {
	char text[PSAMPLE_ARMOR_LINE];
	size_t size;
	unsigned words_left; /* until its rest is no longer awaited */
};

/* Starts as all zero, but for @found and its @context. */
struct console_scanner {
	void (*found)(void *context, const struct console_line *line);
	void *context;
	struct console_head heads[8];
	unsigned newest_head;
};

/* Removes escape sequences and NULs from @text; returns its new size. */
size_t console_clean(char *text, size_t size);

/*
 * Reports each capture line in @text, which is one or more whole lines of a
 * terminal's output, and removes it. Returns the size of the text left over.
 */
size_t console_scan(struct console_scanner *scanner, char *text, size_t size);

#endif
