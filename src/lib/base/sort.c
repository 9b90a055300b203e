/* Heapsort: small, in place, and never quadratic. */
#include "base.h"

static void psample_swap(uint8_t *a, uint8_t *b, size_t size)
{
	uint32_t word;
	uint8_t byte;

	for (; size >= 4; size -= 4, a += 4, b += 4) {
		memcpy(&word, a, 4);
		memcpy(a, b, 4);
		memcpy(b, &word, 4);
	}
	while (size--) {
		byte = a[size];
		a[size] = b[size];
		b[size] = byte;
	}
}

int psample_sort_step(void *items, size_t count, size_t size,
		      psample_compare_fn *compare, size_t step)
{
	uint8_t *heap = (uint8_t *)items;
	size_t root = 0, child;

	if (step < count / 2) {
		root = count / 2 - 1 - step;
	} else if (step - count / 2 + 1 < count) {
		count -= step - count / 2 + 1;
		psample_swap(heap, heap + count * size, size);
	} else {
		return 0;
	}
	for (; (child = 2 * root + 1) < count; root = child) {
		if (child + 1 < count &&
		    compare(heap + child * size, heap + (child + 1) * size) < 0)
			child++;
		if (compare(heap + root * size, heap + child * size) >= 0)
			break;
		psample_swap(heap + root * size, heap + child * size, size);
	}
	return 1;
}

void psample_sort(void *items, size_t count, size_t size,
		  psample_compare_fn *compare)
{
	size_t step = 0;

	while (psample_sort_step(items, count, size, compare, step))
		step++;
}
