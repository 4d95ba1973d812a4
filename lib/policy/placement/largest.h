/* Placement for a job that takes any of several shapes. */
#pragma once

#include "lib/policy/placement/place.h"

/*
 * The earliest start that any of the shapes allows, on the largest that is free by then. Nobody is
 * evicted for a shape that the job can do without. The shapes come largest first, and
 * query->shape is set to the one that was placed.
 */
enum tpu_status tpu_place_largest(struct tpu_board *board, struct tpu_query *query,
				  const struct tpu_shape *shapes, uint32_t n_shapes,
				  struct tpu_placement *placement);

/* Whether what a job gains on more chips, in the time that it has left, pays for a restart. */
static inline bool tpu_growth_pays(uint32_t n_chips, uint32_t n_more_chips, time_t left_s,
				   time_t restart_s)
{
	return (double)n_more_chips * (double)(left_s - restart_s) >
	       (double)n_chips * (double)left_s;
}
