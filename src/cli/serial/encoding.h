/* Bytes as text that a terminal and a shell pass on unchanged. */
#ifndef SERIAL_ENCODING_H
#define SERIAL_ENCODING_H

#include "cli/cli.h"

/*
 * Encodes as much of @data as fits a string of @room bytes, and returns how
 * much that was. The text is safe between single quotes, and holds no '#'.
 */
typedef size_t encode_fn(const uint8_t *data, size_t size, char *text,
			 size_t room);

encode_fn encode_base64;
encode_fn encode_for_printf;

/*
 * Decodes a line into at most @room bytes, and returns their number: 0 if the
 * line holds anything else, as a kernel's message does.
 */
typedef size_t decode_fn(const char *text, size_t size, uint8_t *data,
			 size_t room);

decode_fn decode_base64;
decode_fn decode_hex;

/* Appends @word to *@command, which grows on the heap, as one quoted word. */
void append_quoted(char **command, const char *word);

/* As asprintf(), but returns the string, and exits without memory. */
char *new_text(const char *format, ...) PSAMPLE_PRINTF(1);

#endif
