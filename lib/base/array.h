/* Arrays that grow, and their sorting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

/* -1, 0 or 1, as qsort wants it. */
#define TPU_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Makes room for n_items in *items, which starts as NULL. */
#define tpu_array_reserve(items, capacity, n_items)                                                \
	tpu_array_grow((items), (capacity), (n_items), sizeof(**(items)))

void tpu_array_grow(void *items, size_t *capacity, size_t n_items, size_t item_size);

/* Quickselect: afterwards times[nth] is in its sorted place, with nothing larger before it. */
time_t tpu_nth_smallest(time_t *times, ptrdiff_t n_times, ptrdiff_t nth);
