/* The ways in which any name stays text in a report. */
#ifndef VIEWS_PRINT_H
#define VIEWS_PRINT_H

#include "stream.h"

enum syntax {
	AS_TEXT,
	AS_FOLDED,
	AS_JSON,
	AS_XML
};

#define BOLD "1"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

/* How one character of a name is written. */
struct glyph {
	char text[8];
	unsigned width;
};

/* Takes the character at *@text, which is not its end. */
struct glyph next_glyph(const char **text, enum syntax syntax);

/* The rows of a table that fit a terminal with its heading; elsewhere 0. */
static inline unsigned screenful(const struct output *out)
{
	return out->rows ? PSAMPLE_MAX(out->rows, 24) - 12 : 0;
}

/* Takes one of the colours above, or "" for none. */
void print_colour(struct output *out, const char *colour);

void print_escaped(struct output *out, const char *text, enum syntax syntax);

/* The columns that it takes on a terminal. */
unsigned text_width(const char *text);

/* In at most @width columns, ending in ".." if cut. Returns those it took. */
unsigned print_cut(struct output *out, const char *text, unsigned width,
		   enum syntax syntax);

/* Ends a line, of which @used columns are taken, without passing the edge. */
void print_last(struct output *out, const char *text, unsigned used);

/* A line of escaped text, which a terminal gets broken between words. */
void print_line(struct output *out, const char *format, ...) PSAMPLE_PRINTF(2);

/* A JSON member, after @before. */
void json_text(struct output *out, const char *before, const char *key,
	       const char *text);
void json_number(struct output *out, const char *before, const char *key,
		 uint64_t number);

#endif
