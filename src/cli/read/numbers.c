#include "numbers.h"

#include "lib/base/format.h"

uint64_t hundredths(uint64_t part, uint64_t whole)
{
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
	uint64_t milliseconds = (microseconds + 500) / 1000;
	struct figure figure;

	psample_format(figure.text, sizeof(figure.text), "%llu.%03u",
		       ULL(milliseconds / 1000),
		       (unsigned)(milliseconds % 1000));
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
