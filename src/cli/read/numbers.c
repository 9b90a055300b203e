#include "numbers.h"

#include "lib/base/format.h"

uint64_t hundredths(uint64_t part, uint64_t whole)
{
	/* Weights can be large enough to overflow the product. */
	for (; (part | whole) >> 49; whole /= 2)
		part /= 2;
	return whole ? (part * 10000 + whole / 2) / whole : 0;
}

struct figure share(uint64_t part, uint64_t whole)
{
	uint64_t value = hundredths(part, whole);
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu.%02u%%",
		       ULL(value / 100), (unsigned)(value % 100));
	return figure;
}

struct figure seconds(uint64_t microseconds)
{
	uint64_t rounded = (microseconds + 500) / 1000;
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu.%03u",
		       ULL(rounded / 1000), (unsigned)(rounded % 1000));
	return figure;
}

struct figure decimal(uint64_t number)
{
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu", ULL(number));
	return figure;
}

struct figure in_ms(uint64_t nanoseconds)
{
	uint64_t tenths = (nanoseconds + 50000) / 100000;
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu.%u",
		       ULL(tenths / 10), (unsigned)(tenths % 10));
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
