#include "print.h"

#include <limits.h>

#include "cli/cli.h"
#include "lib/base/format.h"
#include "lib/capture/format.h"

void print_colour(struct output *out, const char *colour)
{
	if (out->colour)
		print(out, "\033[%sm", colour);
}

/* The length of the UTF-8 character at @text, or 0 if it is malformed. */
static unsigned decode(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	uint8_t lead = (uint8_t)*text;
	unsigned size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

	*code = lead;
	if (lead < 0xc0 || lead > 0xf4)
		return lead < 0x80;
	*code &= 0x7fu >> size;
	for (unsigned i = 1; i < size; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < least[size] || *code > 0x10ffff || *code >> 11 == 0x1b)
		return 0;
	return size;
}

/* Also what breaks or reverses a line, and what XML forbids. */
static bool is_control(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || (code | 1) == 0xffff;
}

struct glyph next_glyph(const char **text, enum syntax syntax)
{
	uint32_t code;
	unsigned size = decode(*text, &code);
	struct glyph glyph = { .width = 1 };
	const char *format = NULL;

	if (syntax == AS_JSON && size && is_control(code)) {
		format = "\\u%04x";
	} else if (!size || is_control(code)) {
		format = syntax == AS_JSON ? "\\\\x%02x" : "\\x%02x";
		code = (uint8_t)(*text)[0];
		glyph.width = 4;
		size = 1;
	} else if (syntax == AS_JSON && (code == '"' || code == '\\')) {
		format = "\\%c";
	} else if (ON_HOST && syntax == AS_XML && size == 1 &&
		   strchr("<>&\"'", (int)code)) {
		format = "&#%u;";
	} else if (syntax == AS_FOLDED && code == ';') {
		format = ":";
	} else if (code >= 0x2e80) {
		glyph.width = 2; /* as most are, from the CJK scripts on */
	}
	if (format)
		psample_format(glyph.text, sizeof(glyph.text), format, code);
	else
		memcpy(glyph.text, *text, size);
	*text += size;
	return glyph;
}

static void print_glyph(struct output *out, struct glyph glyph)
{
	put_output(out, glyph.text, strlen(glyph.text));
}

void print_escaped(struct output *out, const char *text, enum syntax syntax)
{
	while (*text) {
		const char *start = text;

		/* Most names are nothing but these. */
		while (*text > '\\' ? *text < 0x7f :
				      *text > '>' && *text < '\\')
			text++;
		put_output(out, start, (size_t)(text - start));
		if (*text)
			print_glyph(out, next_glyph(&text, syntax));
	}
}

unsigned text_width(const char *text)
{
	unsigned width = 0;

	while (*text)
		width += next_glyph(&text, AS_TEXT).width;
	return width;
}

unsigned print_cut(struct output *out, const char *text, unsigned width,
		   enum syntax syntax)
{
	unsigned whole = text_width(text), used = 0;

	if (whole <= width) {
		print_escaped(out, text, syntax);
		return whole;
	}
	for (;;) {
		struct glyph glyph = next_glyph(&text, syntax);

		if (used + glyph.width + 2 > width)
			break;
		print_glyph(out, glyph);
		used += glyph.width;
	}
	if (width < 2)
		return 0;
	print(out, "..");
	return used + 2;
}

void print_last(struct output *out, const char *text, unsigned used)
{
	unsigned room = out->columns - PSAMPLE_MIN(used, out->columns);

	print_cut(out, text, out->columns ? room : UINT_MAX, AS_TEXT);
	print_colour(out, "");
	print(out, "\n");
}

void print_line(struct output *out, const char *format, ...)
{
	char text[2 * PSAMPLE_MAX_PAYLOAD];
	unsigned used = 0;
	va_list args;

	va_start(args, format);
	psample_vsformat(text, sizeof(text), format, args);
	va_end(args);
	for (const char *at = text; *at;) {
		bool blank = *at == ' ';
		size_t word = blank ? strcspn(at + 1, " ") : 0;
		struct glyph glyph = next_glyph(&at, AS_TEXT);

		if (out->columns && used + glyph.width + word > out->columns) {
			print(out, "\n  ");
			used = 2;
			if (blank)
				continue;
		}
		print_glyph(out, glyph);
		used += glyph.width;
	}
	print(out, "\n");
}

void json_text(struct output *out, const char *before, const char *key,
	       const char *text)
{
	print(out, "%s\"%s\": \"", before, key);
	print_escaped(out, text, AS_JSON);
	print(out, "\"");
}

void json_number(struct output *out, const char *before, const char *key,
		 uint64_t number)
{
	print(out, "%s\"%s\": %llu", before, key, (unsigned long long)number);
}
