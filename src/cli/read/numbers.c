#include "numbers.h"

#include "cli/cli.h"
#include "lib/base/format.h"

OUT_OF_LINE int compare_numbers(uint64_t a, uint64_t b)
{
	return COMPARE(a, b);
}

OUT_OF_LINE uint64_t quotient(uint64_t dividend, uint64_t divisor)
{
	return divisor ? (dividend + divisor / 2) / divisor : 0;
}

uint64_t hundredths(uint64_t part, uint64_t whole)
{
	/* Weights can be large enough to overflow the product. */
	for (; (part | whole) >> 49; whole /= 2)
		part /= 2;
	return quotient(part * 10000, whole);
}

static struct figure with_point(uint64_t number, int places, const char *unit)
{
	struct figure figure;
	unsigned one = 1;

	for (int i = 0; i < places; i++)
		one *= 10;
	psample_format(figure.text, sizeof(figure.text), "%llu.%0*u%s",
		       ULL(number / one), places, (unsigned)(number % one),
		       unit);
	return figure;
}

OUT_OF_LINE struct figure fixed_point(uint64_t number, int places)
{
	return with_point(number, places, "");
}

struct figure percent(uint64_t number)
{
	return with_point(number, 2, "%");
}

struct figure share(uint64_t part, uint64_t whole)
{
	return percent(hundredths(part, whole));
}

struct figure seconds(uint64_t microseconds)
{
	return fixed_point(quotient(microseconds, 1000), 3);
}

OUT_OF_LINE struct figure in_ms(uint64_t nanoseconds)
{
	return fixed_point(quotient(nanoseconds, 100000), 1);
}

struct figure decimal(uint64_t number)
{
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu", ULL(number));
	return figure;
}

int in_numbers(const char *list, uint64_t number)
{
	int found = 0;

	do {
		const char *start = list;
		uint64_t low = psample_parse(&list, 10), high = low;

		if (list != start && *list == '-') {
			start = ++list;
			high = psample_parse(&list, 10);
		}
		if (list == start || high < low || (*list && *list != ','))
			return -1;
		found |= low <= number && number <= high;
	} while (*list++);
	return found;
}
