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
		  psample_compare_fn *compare)
{
	uint8_t *heap = (uint8_t *)items;
	size_t top = count / 2, root, child;

	while (count > 1) {
		if (top)
			top--;
		else
			psample_swap(heap, heap + --count * size, size);
		for (root = top; (child = 2 * root + 1) < count; root = child) {
			uint8_t *larger = heap + child * size;

			if (child + 1 < count &&
			    compare(larger, larger + size) < 0)
				larger = heap + ++child * size;
			if (compare(heap + root * size, larger) >= 0)
				break;
			psample_swap(heap + root * size, larger, size);
		}
	}
}

int psample_sort_step(uint64_t *heap, uint32_t count, uint32_t step)
{
	uint32_t root = 0, child;
	uint64_t sinking;

	if (step < count / 2) {
		root = count / 2 - 1 - step;
		sinking = heap[root];
	} else if (step - count / 2 + 1 < count) {
		count -= step - count / 2 + 1;
		sinking = heap[count];
		heap[count] = heap[0];
	} else {
		return 0;
	}
	for (; (child = 2 * root + 1) < count; root = child) {
		if (child + 1 < count && heap[child] < heap[child + 1])
			child++;
		if (sinking >= heap[child])
			break;
		heap[root] = heap[child];
	}
	heap[root] = sinking;
	return 1;
}
