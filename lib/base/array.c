#include "lib/base/array.h"

#include <stdlib.h>
#include <string.h>

bool tpu_array_grow(void *items, size_t *capacity, size_t n_items, size_t item_size)
{
	void *block;

	if (n_items <= *capacity)
		return true;
	/* Copied, since items points to a pointer of some other type. */
	memcpy(&block, items, sizeof(block));
	block = reallocarray(block, n_items, 2 * item_size);
	if (!block)
		return false;
	memcpy(items, &block, sizeof(block));
	*capacity = 2 * n_items;
	return true;
}
