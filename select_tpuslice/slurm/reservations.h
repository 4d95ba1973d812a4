/* Writes to reservations. They need the node write lock, and serve every release. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* Gives STATIC_ALLOC to those by count that lie within the nodes, unless their flags say otherwise.
 */
void tpu_slurm_pin_reservations(bitstr_t *nodes);
