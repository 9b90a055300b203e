/* The body of top's screen: who was busy, and in which functions. */
#ifndef TOP_TABLE_H
#define TOP_TABLE_H

#include "cli/cli.h"
#include "cli/views/stream.h"
#include "lib/handle.h"

enum grouping {
	BY_PROCESS,
	BY_THREAD,
	BY_COMMAND,
	BY_CPU,
	BY_MODULE,
	BY_FUNCTION,
	NR_GROUPINGS
};

/* Where lines go. */
struct page {
	struct output *out;
	unsigned width; /* at which a line is cut, for a screen; or 0 */
	unsigned lines_left;
};

struct table_request {
	enum grouping grouping;
	bool totals; /* of each function with what it calls */
	struct psample_parts *parts;
	unsigned event;
	uint64_t interval_ns;
};

/* Prints a line as plain ASCII, unless the page is full. */
void print_on_page(struct page *page, const char *format, ...)
	PSAMPLE_PRINTF(2);

/* Writes @part of @whole as " 12.5%", and returns @text. */
char *format_share(char text[8], uint64_t part, uint64_t whole);

/* Fills the rest of @page from the profile, with the names that it has. */
void print_busiest(struct page *page, const struct table_request *request);

#endif
