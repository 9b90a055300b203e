/*
 * Terminals, editors and mail programs add text around a capture's lines and
 * change their ends, so this reads words rather than lines: runs of base-85
 * digits. The checksum alone decides which words, or pairs of them, are real.
 */
#include "console_scan.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
	BODY = (4 + PSAMPLE_ARMOR_PAYLOAD + 4) / 4 * 5,
	SHORTEST = 3 + BODY,
	LONGEST = PSAMPLE_ARMOR_LINE - 1,
	/* Enough for a kernel's backtrace in the middle of a line. */
	WORDS_BETWEEN = 1000,
	/* A word this long after a mark is no program's output. */
	TELLING_SIZE = 24,
	ESCAPE = 0x1b
};

static int digit_value(char c)
{
	static uint8_t values[256];

	if (!values['0'])
		for (int i = 0; i < 85; i++)
			values[(uint8_t)PSAMPLE_ARMOR_DIGITS[i]] =
				(uint8_t)(i + 1);
	return values[(uint8_t)c] - 1;
}

static uint32_t decode_word(const char *text)
{
	uint32_t word = 0;

	for (int i = 0; i < 5; i++)
		word = word * 85 + (uint32_t)digit_value(text[i]);
	return word;
}

static size_t span(const char *text, size_t at, size_t size, const char *set)
{
	while (at < size && text[at] && strchr(set, text[at]))
		at++;
	return at;
}

static size_t span_digits(const char *text, size_t at, size_t size)
{
	while (at < size && isdigit((uint8_t)text[at]))
		at++;
	return at;
}

/* The size of a line that starts with this mark and number, or 0. */
static size_t line_size(const char *word, size_t size)
{
	size_t whole = span_digits(word, 1, size) + 1 + BODY;

	return whole >= SHORTEST && whole <= LONGEST ? whole : 0;
}

/* Reports the line in @word, a mark and base-85 digits, if it is intact. */
static bool accept_line(struct console_scanner *scanner, const char *word,
			size_t size)
{
	const char *body = word + size - BODY;
	struct console_line line = { .kind = body[-1] };
	uint32_t place = decode_word(body);

	if (psample_crc32(0, word, size - 5) != decode_word(word + size - 5))
		return false;
	for (const char *digit = word + 1; digit < body - 1; digit++)
		line.number = line.number * 10 + (uint64_t)(*digit - '0');
	line.id = (uint16_t)place;
	line.group_bytes = (uint16_t)(place >> 16);
	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i++)
		line.payload[i] = (uint8_t)(decode_word(body + 5 + i / 4 * 5) >>
					    i % 4 * 8);
	scanner->found(scanner->context, &line);
	return true;
}

/*
 * Tries each start of @head with each end of @word, since what came between
 * them may have left digits on both. Returns how much of @word it used.
 */
static size_t rejoin(struct console_scanner *scanner,
		     const struct console_head *head, const char *word,
		     size_t size)
{
	char joined[2 * LONGEST];

	if (head->size + size < SHORTEST)
		return 0;
	memcpy(joined, head->text, head->size);
	for (size_t kept = head->size; kept > 0; kept--)
		for (size_t whole = SHORTEST; whole <= LONGEST; whole++) {
			size_t rest = whole - kept;

			if (whole <= kept || rest > size)
				continue;
			memcpy(joined + kept, word + size - rest, rest);
			if (line_size(joined, whole) == whole &&
			    accept_line(scanner, joined, whole))
				return rest;
		}
	return 0;
}

static size_t complete_a_head(struct console_scanner *scanner, const char *word,
			      size_t size)
{
	for (struct console_head *head = scanner->heads;
	     head < scanner->heads + PSAMPLE_COUNT(scanner->heads); head++) {
		size_t used;

		if (!head->words_left)
			continue;
		head->words_left--;
		used = rejoin(scanner, head, word, size);
		if (used) {
			head->words_left = 0;
			return used;
		}
	}
	return 0;
}

static void extend_head(struct console_head *head, const char *word,
			size_t size)
{
	if (size > LONGEST - head->size)
		size = LONGEST - head->size;
	memcpy(head->text + head->size, word, size);
	head->size += size;
}

/* Whether a kernel message starts here, as in "[   12.345678] ". */
static bool is_timestamp(const char *text, size_t size)
{
	size_t point;

	if (!size || text[0] != '[')
		return false;
	point = span_digits(text, span(text, 1, size, " "), size);
	return point < size && text[point] == '.' &&
	       span_digits(text, point + 1, size) == point + 7;
}

/* Takes a word that starts with a mark. Returns how much of it is ours. */
static size_t take_marked(struct console_scanner *scanner, const char *word,
			  size_t size, bool interrupted)
{
	size_t whole = line_size(word, size);
	struct console_head *head;

	if (whole && whole <= size && accept_line(scanner, word, whole)) {
		memset(scanner->heads, 0, sizeof(scanner->heads));
		return whole;
	}
	scanner->newest_head++;
	scanner->newest_head %= PSAMPLE_COUNT(scanner->heads);
	head = &scanner->heads[scanner->newest_head];
	*head = (struct console_head){ .words_left = WORDS_BETWEEN };
	extend_head(head, word, size);
	if (complete_a_head(scanner, word + 1, size - 1))
		return size;
	return interrupted || (whole && size >= TELLING_SIZE) ? size : 0;
}

/* Takes any other word. Returns how much of its end is ours. */
static size_t take_unmarked(struct console_scanner *scanner, const char *word,
			    size_t size, bool interrupted)
{
	struct console_head *head = &scanner->heads[scanner->newest_head];
	size_t used = complete_a_head(scanner, word, size);

	if (used || !interrupted || !head->words_left)
		return used;
	/* The middle of a line that the kernel interrupts once more. */
	extend_head(head, word, size);
	return size;
}

/* Dropping NULs is all that UTF-16 needs, in either byte order. */
size_t console_clean(char *text, size_t size)
{
	size_t dense = 0, kept = 0;

	for (size_t at = 0; at < size; at++)
		if (text[at])
			text[dense++] = text[at];
	for (size_t at = 0; at < dense; at++) {
		if (text[at] != ESCAPE) {
			text[kept++] = text[at];
		} else if (at + 2 < dense && strchr("[(", text[at + 1])) {
			at = span(text, at + 2, dense, "0123456789:;?") - 1;
			at += at + 1 < dense && isalpha((uint8_t)text[at + 1]);
		}
	}
	return kept;
}

size_t console_scan(struct console_scanner *scanner, char *text, size_t size)
{
	size_t kept = 0;

	size = console_clean(text, size);
	for (size_t at = 0, end; at < size; at = end) {
		size_t skipped = 0, cut = 0;
		bool interrupted = false;

		end = at + 1;
		if (text[at] != PSAMPLE_ARMOR_MARK &&
		    digit_value(text[at]) < 0) {
			text[kept++] = text[at];
			continue;
		}
		for (; end < size && digit_value(text[end]) >= 0; end++) {
			interrupted = is_timestamp(text + end, size - end);
			if (interrupted)
				break;
		}
		if (text[at] == PSAMPLE_ARMOR_MARK)
			skipped = take_marked(scanner, text + at, end - at,
					      interrupted);
		else
			cut = take_unmarked(scanner, text + at, end - at,
					    interrupted);
		memmove(text + kept, text + at + skipped,
			end - at - skipped - cut);
		kept += end - at - skipped - cut;
	}
	return kept;
}
