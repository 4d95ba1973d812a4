/* The search behind "the nearest that fits is ..." and "... would start now". */
#pragma once

#include "lib/model/shape/shape.h"

struct tpu_shape_test {
	bool (*passes)(struct tpu_shape shape, const void *argument);
	const void *argument;
};

/*
 * Of the legal shapes that pass, the largest with at most n_chips or, if above, the smallest with
 * at least that many; the most cube-like of its size if that passes. No shape if none does.
 */
struct tpu_shape tpu_nearest_shape(const struct tpu_generation *generation, uint64_t n_chips,
				   bool above, struct tpu_shape_test test);
