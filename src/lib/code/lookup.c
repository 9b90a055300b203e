#include "lookup.h"

uint32_t psample_lookup_index(const struct psample_lookup *lookup,
			      uint64_t address)
{
	uint32_t low = 0, count, half;

	/* In this form it needs no branch, which would be foreseen badly. */
	for (count = lookup->count + 1; (half = count / 2); count -= half)
		if (lookup->addresses[low + half - 1] < address)
			low += half;
	return low;
}

/*
 * In order: what stripping leaves, so that board and host agree; read before
 * __read; strchr before the weak index; open before open64. The sum of the
 * letters settles the rest, since tables differ in their order.
 */
uint32_t psample_name_rank(const char *name, enum psample_binding binding)
{
	uint32_t underscores = 0, length, sum = 0;

	if (!name[0] || (name[0] == '.' && name[1] == 'L') ||
	    (name[0] == '$' && strchr("adtx", name[1])))
		return 0;
	while (underscores < 3 && name[underscores] == '_')
		underscores++;
	for (length = 0; name[length] && length < 255; length++)
		sum += (uint8_t)name[length];
	return ~((uint32_t)(binding == PSAMPLE_LOCAL) << 27 |
		 underscores << 25 | (uint32_t)(binding == PSAMPLE_WEAK) << 24 |
		 length << 16 | sum);
}
