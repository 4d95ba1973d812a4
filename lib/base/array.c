#include "lib/base/array.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

void tpu_array_grow(void *items, size_t *capacity, size_t n_items, size_t item_size)
{
	void *block;

	if (n_items <= *capacity)
		return;
	/* Copied, since items points to a pointer of some other type. */
	memcpy(&block, items, sizeof(block));
	block = tpu_resize(block, n_items, 2 * item_size);
	memcpy(items, &block, sizeof(block));
	*capacity = 2 * n_items;
}

time_t tpu_nth_smallest(time_t *times, ptrdiff_t n_times, ptrdiff_t nth)
{
	ptrdiff_t first = 0;
	ptrdiff_t last = n_times - 1;

	while (first < last) {
		time_t pivot = times[first + (last - first) / 2];
		ptrdiff_t low = first;
		ptrdiff_t high = last;

		while (low <= high) {
			while (times[low] < pivot)
				low++;
			while (times[high] > pivot)
				high--;
			if (low <= high) {
				time_t swapped = times[low];

				times[low++] = times[high];
				times[high--] = swapped;
			}
		}
		if (nth <= high)
			last = high;
		else if (nth >= low)
			first = low;
		else
			break;
	}
	return times[nth];
}
