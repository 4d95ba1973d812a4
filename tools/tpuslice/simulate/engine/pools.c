#include "tools/tpuslice/simulate/engine/pools.h"

#include <math.h>

#define BISECTIONS 50

/* Cuts so that no slice serves more demand than per_slice, with the fewest hosts; returns those. */
static double cut_for(const double *demand, uint32_t n_sizes, double per_slice,
		      struct tpu_pools *pools)
{
	/* Indexed by how many of the smallest sizes are served. */
	double fewest_hosts[TPU_MAX_SIZES + 1] = { 0 };
	uint32_t last_pool_from[TPU_MAX_SIZES + 1] = { 0 };
	uint32_t last_pool_slices[TPU_MAX_SIZES + 1] = { 0 };

	for (uint32_t end = 1; end <= n_sizes; end++) {
		double pooled = 0;

		fewest_hosts[end] = INFINITY;
		for (uint32_t from = end; from--;) {
			double n_slices = ceil((pooled += demand[from]) / per_slice);
			double n_hosts = fewest_hosts[from] + n_slices * tpu_size_hosts(end - 1);

			if (n_hosts >= fewest_hosts[end])
				continue;
			fewest_hosts[end] = n_hosts;
			last_pool_from[end] = from;
			last_pool_slices[end] = (uint32_t)fmin(n_slices, UINT32_MAX);
		}
	}
	*pools = (struct tpu_pools){ 0 };
	for (uint32_t end = n_sizes; end; end = last_pool_from[end]) {
		pools->n_slices[end - 1] = last_pool_slices[end];
		for (uint32_t size = last_pool_from[end]; size < end; size++)
			pools->pool_of[size] = end - 1;
	}
	return fewest_hosts[n_sizes];
}

static void share_out(const double *demand, uint32_t n_sizes, uint32_t n_hosts_left,
		      struct tpu_pools *pools)
{
	double pooled[TPU_MAX_SIZES] = { 0 };

	for (uint32_t size = 0; size < n_sizes; size++)
		pooled[pools->pool_of[size]] += demand[size];
	for (;;) {
		uint32_t busiest = 0;
		double most = 0;

		for (uint32_t size = 0; size < n_sizes; size++) {
			if (tpu_size_hosts(size) <= n_hosts_left &&
			    pooled[size] > most * pools->n_slices[size]) {
				busiest = size;
				most = pooled[size] / pools->n_slices[size];
			}
		}
		if (!most)
			return;
		pools->n_slices[busiest]++;
		n_hosts_left -= tpu_size_hosts(busiest);
	}
}

void tpu_pools_cut(const double demand[TPU_MAX_SIZES], uint32_t n_hosts, struct tpu_pools *pools)
{
	uint32_t n_sizes = 0;
	double too_little = 0;
	double enough = 1;

	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		enough += demand[size];
		if (demand[size])
			n_sizes = size + 1;
	}
	for (int i = 0; i < BISECTIONS; i++) {
		double per_slice = (too_little + enough) / 2;

		if (cut_for(demand, n_sizes, per_slice, pools) <= n_hosts)
			enough = per_slice;
		else
			too_little = per_slice;
	}
	share_out(demand, n_sizes, n_hosts - (uint32_t)cut_for(demand, n_sizes, enough, pools),
		  pools);
}
