/* Flags, in perf's spellings. */
#include "cli.h"
#include "lib/base/format.h"

static const struct flag *find_flag(const struct flag *flag,
				    const char *spelled)
{
	for (; flag && flag->id; flag++) {
		if (spelled[1] != '-' ?
			    flag->id == spelled[1] :
			    flag->name && !strcmp(flag->name, spelled + 2))
			return flag;
	}
	return NULL;
}

/* Takes the next flag's spelling, and any value that is joined on with "=". */
static bool take_spelling(struct parser *parser)
{
	const char *word = *parser->rest;

	parser->value = NULL;
	if (!parser->letters || !*parser->letters) {
		if (parser->ended || !word || word[0] != '-' || !word[1])
			return false;
		parser->rest++;
		parser->ended = !strcmp(word, "--");
		if (parser->ended)
			return false;
		if (word[1] == '-') {
			const char *equals = strchr(word, '=');

			psample_format(parser->flag, sizeof(parser->flag),
				       "%.*s",
				       equals ? (int)(equals - word) : -1,
				       word);
			parser->value = equals ? equals + 1 : NULL;
			return true;
		}
		parser->letters = word + 1;
	}
	psample_format(parser->flag, sizeof(parser->flag), "-%c",
		       *parser->letters++);
	return true;
}

int next_flag(struct parser *parser)
{
	const struct flag *flag;

	if (!take_spelling(parser))
		return 0;
	if (!strcmp(parser->flag, "-h") || !strcmp(parser->flag, "--help")) {
		print_help(parser->command);
		exit(0);
	}
	flag = find_flag(parser->command->flags, parser->flag);
	for (size_t i = 0; !flag && i < PSAMPLE_COUNT(parser->command->shared);
	     i++)
		flag = find_flag(parser->command->shared[i], parser->flag);
	if (!flag)
		die(STATUS_USAGE,
		    "this command has no flag %s; --help lists the ones that it has",
		    parser->flag);
	if (!flag->value && parser->value)
		die(STATUS_USAGE, "%s takes no value; leave out '=%s'",
		    parser->flag, parser->value);
	if (!flag->value || parser->value)
		return flag->id;
	if (parser->letters && *parser->letters)
		parser->value = parser->letters;
	else if (*parser->rest)
		parser->value = *parser->rest++;
	else
		die(STATUS_USAGE, "%s needs a value: write %s %s", parser->flag,
		    parser->flag, flag->value);
	parser->letters = NULL;
	return flag->id;
}

void bad_value(const struct parser *parser, const char *wanted)
{
	die(STATUS_USAGE, "%s cannot be '%s'; give %s", parser->flag,
	    parser->value, wanted);
}

void refuse_together(const char *flags)
{
	die(STATUS_USAGE, "%s do not go together; give one", flags);
}

/* At most 15 digits, so that scaling the value cannot overflow. */
static bool parse_digits(const char **text, uint64_t *value)
{
	const char *start = *text;

	*value = psample_parse(text, 10);
	return *start >= '0' && *start <= '9' && *text - start <= 15;
}

bool parse_thousandths(const char **text, uint64_t *value)
{
	bool valid = parse_digits(text, value);

	*value *= 1000;
	if (**text != '.')
		return valid;
	for (unsigned unit = 100; *++*text >= '0' && **text <= '9';
	     unit /= 10) {
		valid |= !*value;
		*value += unit * (unsigned)(**text - '0');
	}
	return valid;
}

uint32_t flag_microseconds(const struct parser *parser)
{
	const char *at = parser->value;
	uint64_t value;

	if (!parse_thousandths(&at, &value) || (*at && strcmp(at, "ms")) ||
	    !value || value > 3600000000)
		bad_value(parser,
			  "milliseconds, such as 30 or 0.5, up to an hour");
	return (uint32_t)value;
}

uint32_t flag_number(const struct parser *parser, uint32_t min, uint32_t max)
{
	const char *at = parser->value;
	uint64_t value;

	if (!parse_digits(&at, &value) || *at || value < min || value > max)
		die(STATUS_USAGE,
		    "%s cannot be '%s'; give a whole number from %u to %u",
		    parser->flag, parser->value, min, max);
	return (uint32_t)value;
}

uint64_t flag_period(const struct parser *parser)
{
	const char *at = parser->value;
	uint64_t value;

	if (!parse_digits(&at, &value) || *at || !value)
		bad_value(parser, "a whole number from 1 to 999999999999999");
	return value;
}

size_t flag_size(const struct parser *parser)
{
	static const char units[] = "kmg";
	const char *at = parser->value, *unit;
	uint64_t value;
	bool valid = parse_thousandths(&at, &value) &&
		     value < UINT32_MAX * 1000ull;

	unit = *at ? strchr(units, *at | 32) : NULL;
	if (unit) {
		valid &= value < UINT32_MAX;
		value <<= 10 * (unit - units + 1);
		at += at[1] == 'i' ? 2 : 1;
	}
	value /= 1000;
	if (!valid || !value || value > SIZE_MAX / 2 ||
	    (*at && strcmp(at, "B")))
		bad_value(parser, "a size such as 512K or 4M");
	return (size_t)value;
}

uint32_t flag_milliseconds(const struct parser *parser)
{
	const char *at = parser->value;
	uint64_t value;
	bool valid = parse_thousandths(&at, &value);

	if (!strcmp(at, "ms"))
		value /= 1000;
	else if (*at && strcmp(at, "s"))
		valid = false;
	if (!valid || !value || value > UINT32_MAX)
		bad_value(parser, "seconds above 0, such as 10 or 0.5");
	return (uint32_t)value;
}
