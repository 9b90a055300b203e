#include "bytes.h"

void put_zeros(struct bytes *bytes, size_t size)
{
	if (size > UINT32_MAX ||
	    !psample_array_add(&bytes->profile->memory, &bytes->array, 1,
			       (uint32_t)size))
		out_of_memory();
}

void put_bytes(struct bytes *bytes, const void *data, size_t size)
{
	uint32_t at = bytes->array.count;

	put_zeros(bytes, size);
	if (size)
		memcpy((char *)bytes->array.items + at, data, size);
}

void put_integer(struct bytes *bytes, uint64_t value, unsigned size)
{
	uint8_t data[8];

	for (unsigned i = 0; i < size; i++)
		data[i] = (uint8_t)(value >> 8 * i);
	put_bytes(bytes, data, size);
}

void move_bytes(struct bytes *to, struct bytes *from)
{
	put_bytes(to, from->array.items, from->array.count);
	from->array.count = 0;
}

void flush_bytes(struct bytes *bytes, struct output *out)
{
	put_output(out, bytes->array.items, bytes->array.count);
	bytes->array.count = 0;
}

void free_bytes(struct bytes *bytes)
{
	psample_array_free(&bytes->profile->memory, &bytes->array);
}
