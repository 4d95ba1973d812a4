/*
 * Cancels the slices of an elastic head once the head's job is over. Only slurmctld can: the head
 * may have died with its node, and a pending slice runs no code.
 */
#pragma once

#include <stdint.h>

/* Has the keeper look for tethered jobs. Needs no lock. */
void tpu_tethers_wanted(void);

/* For the keeper. Returns the delay until its next visit. */
int64_t tpu_tethers_sweep(void);
