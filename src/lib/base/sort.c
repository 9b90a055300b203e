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

void psample_sort(void *items, size_t count, size_t size,
		  int (*compare)(const void *, const void *))
{
	uint8_t *heap = (uint8_t *)items;
	size_t unbuilt = count / 2, root, child;

	while (count > 1) {
		if (unbuilt)
			unbuilt--;
		else
			psample_swap(heap, heap + --count * size, size);
		for (root = unbuilt; 2 * root + 1 < count; root = child) {
			child = 2 * root + 1;
			if (child + 1 < count &&
			    compare(heap + child * size,
				    heap + (child + 1) * size) < 0)
				child++;
			if (compare(heap + root * size, heap + child * size) >=
			    0)
				break;
			psample_swap(heap + root * size, heap + child * size,
				     size);
		}
	}
}
