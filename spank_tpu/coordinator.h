/*
 * Where JAX's processes meet. JAX's own guess from Slurm's variables misreads some host lists,
 * takes node names for addresses, and gives all steps of a job one port.
 */
#pragma once

#include <slurm/spank.h>

#include "lib/client/job.h"

/* In srun: sets TPU_COORDINATOR_VARIABLE, or warns and leaves JAX to its guess. */
void tpu_coordinator_choose(spank_t spank, const struct tpu_job *job);
