/* What a pod has free, found by asking the same placement code that schedules. */
#pragma once

#include "lib/client/snapshot/snapshot.h"

/* Slurm expects a job with no time limit to end in a year. */
#define TPU_IN_SIGHT_S (180 * 86400)

/* Each count is of slices that could run side by side, if the pod ran no other shape. */
struct tpu_offer {
	struct tpu_shape shape;
	uint32_t n_total; /* with every host working and free */
	uint32_t n_now;
	uint32_t n_soon;
	time_t next_time; /* when there will be one more than now; 0 if that is not in sight */
};

struct tpu_capacity {
	/* Smallest first: fixed shapes, or doubling sizes and the largest that the pod allows. */
	struct tpu_offer *offers;
	size_t n_offers;
	struct tpu_shape largest_free; /* no shape if nothing is free */

	uint32_t n_hosts;
	uint32_t n_out;                   /* drained and empty, down, or unknown to Slurm */
	uint32_t n_by_use[TPU_USE_KINDS]; /* of the others */
	uint32_t n_stranded; /* free, in a cube or fixed slice that is not wholly free */
	uint32_t n_degraded_cubes;
};

/* An array with one for each pod; "soon" is within horizon_s. */
struct tpu_capacity *tpu_capacities_create(const struct tpu_snapshot *snapshot, uint32_t horizon_s);
void tpu_capacities_destroy(struct tpu_capacity *capacities, size_t n_pods);

/* For qsort: by size, and the more cube-like first. */
int tpu_offer_compare(const void *left, const void *right);
