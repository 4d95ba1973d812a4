/* Reservations by count: Slurm would take any hosts, and those are seldom a slice. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/*
 * If only TPU hosts are on offer, leaves that many: whole cubes of one pod first, then aligned
 * runs. Needs only the node write lock.
 */
void tpu_reserve_narrow(bitstr_t *offered, uint32_t n_nodes);

/* Soon, has the reservations of TPU hosts keep them. Slurm would swap one that is drained for any
 * other. */
void tpu_reserve_pin(void);
