/* The signed and variable-length integers of DWARF and of captures. */
#include "cursor.h"

int64_t psample_get_signed(struct psample_cursor *cur, unsigned size)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1);

	return (int64_t)((psample_get(cur, size) ^ sign) - sign);
}

static uint64_t psample_get_leb(struct psample_cursor *cur, int is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;

	do {
		byte = psample_get(cur, 1);
		if (shift > 63)
			cur->failed = 1;
		if (cur->failed)
			return 0;
		value |= (byte & 127) << shift;
		shift += 7;
	} while (byte & 128);
	if (is_signed && byte & 64 && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

uint64_t psample_get_uleb(struct psample_cursor *cur)
{
	return psample_get_leb(cur, 0);
}

int64_t psample_get_sleb(struct psample_cursor *cur)
{
	return (int64_t)psample_get_leb(cur, 1);
}
