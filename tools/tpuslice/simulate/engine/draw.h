/* The distributions that jobs and faults are drawn from. */
#pragma once

#include <math.h>

#include "lib/base/random.h"

/* Independent generators from one seed, so that what one part draws does not move another. */
static inline struct tpu_random draw_stream(uint64_t seed, uint64_t stream)
{
	struct tpu_random random = { seed << 32 | stream };

	return (struct tpu_random){ tpu_random_next(&random) };
}

/* Above 0 and below 1. */
static inline double draw_uniform(struct tpu_random *random)
{
	return ((double)(tpu_random_next(random) >> 12) + 0.5) * 0x1p-52;
}

static inline double draw_exponential(struct tpu_random *random, double mean)
{
	return -mean * log(draw_uniform(random));
}

static inline double draw_log_normal(struct tpu_random *random, double median, double sigma)
{
	double radius = sqrt(draw_exponential(random, 2));

	return median * exp(sigma * radius * cos(2 * M_PI * draw_uniform(random)));
}
