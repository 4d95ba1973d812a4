/* A small seeded generator (SplitMix64) for jitter, simulations and property tests. */
#pragma once

#include <stdint.h>

struct tpu_random {
	uint64_t state; /* start it at the seed */
};

static inline uint64_t tpu_random_next(struct tpu_random *random)
{
	uint64_t bits = random->state += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return bits ^ bits >> 31;
}

static inline uint32_t tpu_random_below(struct tpu_random *random, uint32_t bound)
{
	return (uint32_t)((tpu_random_next(random) >> 32) * bound >> 32);
}
