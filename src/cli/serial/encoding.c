#include "encoding.h"

#include <ctype.h>
#include <stdio.h>

static const char base64_digits[] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t encode_base64(const uint8_t *data, size_t size, char *text, size_t room)
{
	size = PSAMPLE_MIN(size, (room - 1) / 4 * 3);
	for (size_t at = 0; at < size; at += 3) {
		uint32_t bits = 0;

		for (size_t i = 0; i < 3; i++)
			bits = bits << 8 | (at + i < size ? data[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			*text++ = at + i <= size ?
					  base64_digits[bits >> (18 - 6 * i) &
							63] :
					  '=';
	}
	*text = 0;
	return size;
}

/*
 * Besides what printf and quoting need, the shell's operators are escaped too:
 * noise may hand a piece of this text to the board's shell as a command.
 */
size_t encode_for_printf(const uint8_t *data, size_t size, char *text,
			 size_t room)
{
	const char *limit = text + room - strlen("\\377");
	size_t at;

	for (at = 0; at < size && text < limit; at++) {
		bool digit_follows = at + 1 < size && isdigit(data[at + 1]);

		if (isgraph(data[at]) && !strchr("%\\-'#<>|&;`$", data[at]))
			*text++ = (char)data[at];
		else
			text += sprintf(text, digit_follows ? "\\%03o" : "\\%o",
					data[at]);
	}
	*text = 0;
	return at;
}

static size_t decode(const char *text, size_t size, uint8_t *data, size_t room,
		     const char *digits, unsigned digit_bits, char filler)
{
	unsigned bits = 0, nr_bits = 0;
	size_t count = 0;

	for (size_t i = 0; i < size && count < room; i++) {
		const char *digit = text[i] ? strchr(digits, text[i]) : NULL;

		if (text[i] == filler)
			continue;
		if (!digit)
			return 0;
		bits = bits << digit_bits | (unsigned)(digit - digits);
		nr_bits += digit_bits;
		if (nr_bits >= 8) {
			nr_bits -= 8;
			data[count++] = (uint8_t)(bits >> nr_bits);
		}
	}
	return count;
}

size_t decode_base64(const char *text, size_t size, uint8_t *data, size_t room)
{
	return decode(text, size, data, room, base64_digits, 6, '=');
}

size_t decode_hex(const char *text, size_t size, uint8_t *data, size_t room)
{
	return decode(text, size, data, room, "0123456789abcdef", 4, ' ');
}

char *new_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		die(STATUS_FAILURE, "out of memory");
	va_end(args);
	return text;
}

void append_quoted(char **command, const char *word)
{
	/* A quote cannot stand between quotes, so the word goes in pieces. */
	do {
		int size = (int)strcspn(word, "'");
		char *longer = new_text("%s'%.*s'%s", *command, size, word,
					word[size] ? "\\'" : "");

		free(*command);
		*command = longer;
		word += size;
	} while (*word++);
}
