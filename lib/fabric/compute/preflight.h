/* Looks before forming: is anything in the way, and which steps are still to be taken? */
#pragma once

#include "lib/fabric/compute/mutation.h"

/*
 * Adds to joins, slice by slice, the ACTIVATE of each sub-slice that is not yet there and the
 * attach of each cube that is not yet a member. Changes nothing in the fabric.
 */
enum tpu_status tpu_compute_preflight(struct tpu_compute *compute, const struct tpu_slice *slices,
				      size_t n_slices, int64_t deadline_ms,
				      struct tpu_mutations *joins, uint16_t *suspects,
				      struct tpu_error *err);
