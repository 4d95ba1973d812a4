/* The baseline without dynamic slicing: a pod cut once into fixed slices, knowing the demand. */
#pragma once

#include "tools/tpuslice/simulate/engine/simulate.h"

struct tpu_pools {
	uint32_t n_slices[TPU_MAX_SIZES];
	uint32_t pool_of[TPU_MAX_SIZES]; /* the size of the slices that jobs of a size run on */
};

/*
 * The cut under which the busiest pool is least busy. A size may go without a pool and run on the
 * next larger one. Every size in demand must fit in n_hosts.
 */
void tpu_pools_cut(const double demand[TPU_MAX_SIZES], uint32_t n_hosts, struct tpu_pools *pools);
