/* A job's grant, which stores names, in the terms of the inventory and the fabric. */
#pragma once

#include "lib/fabric/fabric.h"
#include "lib/model/record/job.h"

struct tpu_granted {
	struct tpu_slice *slices;
	size_t n_slices;
	uint32_t *hosts; /* of all slices, which point into it */
	size_t n_hosts;
	uint32_t *cubes; /* each that holds one of the hosts, once */
	size_t n_cubes;
};

/* TPU_BAD_INPUT unless every slice is a legal one. The caller always clears granted. */
enum tpu_status tpu_granted_resolve(const struct tpu_inventory *inventory,
				    const struct tpu_grant *grant, struct tpu_granted *granted,
				    struct tpu_error *err);
void tpu_granted_clear(struct tpu_granted *granted);
/* Its hosts, as a mask per cube. The caller frees the result. */
uint16_t *tpu_granted_masks(const struct tpu_inventory *inventory,
			    const struct tpu_granted *granted);

/* TPU_BAD_INPUT unless the host list that Slurm allocated has exactly the granted hosts. */
enum tpu_status tpu_granted_check_allocation(const struct tpu_inventory *inventory,
					     const struct tpu_granted *granted,
					     const char *allocated, struct tpu_error *err);
